-- name: add
insert into perdure.schedules (name, definition, next_at) values (:name, :definition, :next_at) on conflict do nothing;

-- name: lock
select s.name, s.definition, s.paused, s.next_at, s.last_at, s.last_run, s.missed, s.skipped from perdure.schedules s
where s.name {in :names} order by s.name {lock s};

-- name: all
select name, definition, paused, next_at, last_at, last_run, missed, skipped from perdure.schedules order by name;

-- name: save
update perdure.schedules
set definition = :definition, paused = :paused, next_at = :next_at, last_at = :last_at, last_run = :last_run,
  missed = :missed, skipped = :skipped
where name = :name;
