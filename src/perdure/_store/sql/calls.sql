-- name: save
-- Fenced in itself, so that a batch of nothing but calls needs no other statement. A copy of this statement that a
-- network delivers late finds later revisions, and changes nothing.
insert into perdure.calls as calls (run_id, rev, lane, position, name, kind, state, input, outcome, detail, ticked_at)
select v.run_id, v.rev, v.lane, v.position, v.name, v.kind, v.state, v.input, v.outcome, v.detail,
  case when v.lane > 0 then {now} end
from {rows :calls run_id text, epoch int, rev int, lane int, position int, name text, kind text, state text,
  input text, outcome text, detail text} v
cross join perdure.runs r
where r.id = v.run_id and r.epoch = v.epoch and r.rev <= v.rev
{try_lock r}
on conflict (run_id, lane, position) do update
set rev = excluded.rev, name = excluded.name, state = excluded.state, input = excluded.input,
  outcome = excluded.outcome, detail = excluded.detail
where calls.rev <= excluded.rev;

-- name: history
select run_id, lane, position, name, kind, state, input, outcome, detail from perdure.calls
where run_id {in :ids} and lane = 0 order by run_id, lane, position;

-- name: page
select lane, position, name, kind, state, input, outcome, detail from perdure.calls
where run_id = :run_id and lane = :lane and position > :after order by position limit :limit;

-- name: unsettled
select lane, position, name, kind, state, input, outcome, detail from perdure.calls
where run_id = :run_id and lane = 0 and state not in ('completed', 'cancelled') order by position;

-- name: named
select lane, position, name, kind, state, input, outcome, detail from perdure.calls
where run_id = :run_id and lane = 0 and name = :name;

-- name: delete
delete from perdure.calls where run_id {in :ids};
