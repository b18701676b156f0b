-- name: ask
insert into perdure.permits (run_id, ticket, gate, capacity, cooldown, priority, state)
select v.run_id, v.ticket, v.gate, v.capacity, v.cooldown, v.priority, 'asked'
from {rows :asks run_id text, ticket text, gate text, capacity int, cooldown int, priority int} v;

-- name: check
insert into perdure.gate_checks (gate, due_at) select v.gate, {now} + v.delay from {rows :checks gate text, delay int} v;

-- name: of_runs
select run_id, ticket, state, id, gate, cooldown from perdure.permits {via perdure_permits_run}
where run_id {in :ids} and state <> 'cooling';

-- name: cool
update perdure.permits set state = 'cooling', free_at = {now} + cooldown where id {in :ids int};

-- name: delete
delete from perdure.permits where id {in :ids int};

-- name: checks
select id, gate from perdure.gate_checks where due_at <= {now} order by due_at limit 1000;

-- name: delete_checks
delete from perdure.gate_checks where id {in :ids int};

-- name: delete_cooled
delete from perdure.permits where gate {in :gates} and state = 'cooling' and free_at <= {now};

-- name: room
-- The capacity is that of the latest request, so a deploy that changes a limit takes effect.
select g.gate,
  (select p.capacity from perdure.permits p where p.gate = g.gate and p.state = 'asked' order by p.priority, p.id desc limit 1)
  - (select count(*) from perdure.permits p where p.gate = g.gate and p.state = 'granted')
  - (select count(*) from perdure.permits p where p.gate = g.gate and p.state = 'cooling')
from {rows :gates gate text} g;

-- name: first_in_line
select p.gate, p.id, p.run_id from {rows :gates gate text} g cross join perdure.permits p
where p.id {among}
  select q.id from perdure.permits q where q.gate = g.gate and q.state = 'asked' order by q.priority desc, q.id limit :limit
{end}
order by p.priority desc, p.id;

-- name: grant
update perdure.permits set state = 'granted' where id {in :ids int};
