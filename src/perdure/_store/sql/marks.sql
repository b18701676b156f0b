-- name: candidates
-- A failed run may have been retried. One whose delayed start is still to come cannot have done anything; nor can
-- one that a client started after the loss.
select r.id from perdure.runs r {via perdure_runs_state}
where r.state = :state
  and (:queues is null or (r.queue {in :queues} and r.workflow {in :workflows}))
  and (:root is null or r.id = :root or r.root_id = :root)
  and (r.epoch > 0 or r.wake_at is null or r.wake_at <= {now})
  and (r.epoch > 0 or r.parent_id is not null or r.created_at <= :noticed);

-- name: set
update perdure.runs
set marked_since = case when marked_since < :since then marked_since else :since end, marked_until = {now},
  warm_token = null, warm_on = null
where id {in :ids} and state || '' not in ('completed', 'cancelled');

-- name: owed
select distinct r.id from perdure.signals s cross join perdure.runs r
where s.part = :part and r.id = s.target and coalesce(r.marked_until, 0) < :noticed
  and r.state || '' not in ('completed', 'cancelled')
order by r.id;

-- name: forget_owed
delete from perdure.signals where part = :part;

-- name: cover_ticks
update perdure.incarnations
set ticks_since = case when ticks_since < :since then ticks_since else :since end, ticks_until = {now}
where number = (select max(number) from perdure.incarnations);

-- name: ticks
-- A tick that was overdue when the loss began may have run in it too, but one that is backfilled cannot have.
update perdure.runs as r set marked_since = lost.since, marked_until = lost.until
from (
  select v.id, min(i.ticks_since) as since, max(i.ticks_until) as until
  from {rows :ticks id text, tick int} v cross join perdure.incarnations i
  where v.tick <= i.ticks_until and (:live = 1 or v.tick >= i.ticks_since) group by v.id
) lost
where r.id = lost.id and r.epoch = 0;

-- name: pass_on
update perdure.runs as r set marked_since = p.marked_since, marked_until = p.marked_until
from perdure.runs p where r.id = :successor and p.id = :id and p.marked_until is not null;

-- name: inherit
update perdure.runs as r set marked_since = p.marked_since, marked_until = p.marked_until
from perdure.runs p where r.id {in :ids} and r.epoch = 0 and r.marked_until is null and p.id = r.parent_id;

-- name: clear
update perdure.runs set marked_since = null, marked_until = null where id {in :ids} and marked_until is not null;

-- name: open
select id from perdure.runs {via perdure_runs_marked} where marked_until is not null and finished_at is null and id > :after
order by id limit :limit;

-- name: count_open
select count(*) from perdure.runs {via perdure_runs_marked} where marked_until is not null and finished_at is null;
