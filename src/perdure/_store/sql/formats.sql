-- name: newest
select coalesce(max(number), 0) from perdure.formats;

-- name: add
insert into perdure.formats (number, applied_at) values (:number, {now});

-- name: now
select {now};
