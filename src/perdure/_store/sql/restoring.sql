-- name: standing
-- A transition that changes only calls leaves its revision only on those. An operator's revisions end in zeros.
select r.id, r.epoch, r.state, r.worker,
  r.undone_in > (select i.number from perdure.incarnations i where i.settled_at is not null order by i.number desc limit 1),
  r.changed_at, r.rev,
  coalesce((select max(c.rev) from perdure.calls c where c.run_id = r.id and c.rev % 4294967296 > 0), 0)
from perdure.runs r where r.id {in :ids} order by r.id {lock r};

-- name: claim
update perdure.runs as r
set state = 'running', epoch = v.epoch, worker = :worker, input = v.input, undone_in = coalesce(v.undone_in, r.undone_in),
  ready_at = null, wake_at = null, reason = null, detail = null, finished_at = null, follows = null, warm_token = null,
  warm_on = null, changed_at = {now}
from {rows :runs id text, epoch int, input text, undone_in int} v
where r.id = v.id;

-- name: stop_following
delete from perdure.joins where run_id {in :ids} and call = 0;

-- name: row
update perdure.runs as r
set created_at = v.created_at, epoch = v.epoch, marked_since = v.marked_since, marked_until = v.marked_until
from {rows :runs id text, created_at int, epoch int, marked_since int, marked_until int} v
where r.id = v.id;

-- name: messages
-- Of a message that was lost after it was consumed the token matters most, so that it is not taken a second time.
insert into perdure.messages (run_id, token, kind, name, body, sender, state, sent_at, lineage)
select v.run_id, v.token, v.kind, v.name, v.body, v.sender, 'consumed', v.sent_at,
  case when v.kind = 'event' then coalesce(r.lineage, r.id) end
from {rows :messages run_id text, token text, kind text, name text, body text, sender text, sent_at int} v
  cross join perdure.runs r
where r.id = v.run_id
on conflict do nothing;

-- name: reject_answers
-- They were given since the failover, for a history that is now shed. The next one uses the same names for other calls.
update perdure.messages set state = 'rejected', problem = name || ' is no longer in the history'
where run_id {in :ids} and kind = 'resolve' and state = 'new';

-- name: ask_to_cancel
update perdure.messages set state = 'new' where run_id = :id and token = 'cancel' and kind = 'cancel';

-- name: reopen
update perdure.runs
set state = 'queued', epoch = 0, mail = mail + 1, reason = null, detail = null, ready_at = {now}, finished_at = null
where id = :id;

-- name: revisions
select lane, position, rev from perdure.calls where run_id = :id;

-- name: pass_epoch
update perdure.runs set epoch = :epoch + 1 where id = :id and epoch <= :epoch;

-- name: outdate_mail
update perdure.runs as r set mail = r.mail + v.mail + 1 from {rows :runs id text, mail int} v where r.id = v.id;
