-- Times are microseconds since the Unix epoch, by the database's clock. Values are JSON text.

create table perdure.formats (number integer primary key, applied_at bigint not null);

create table perdure.runs (
  id {name} primary key,
  workflow {name} not null,
  key {name},
  queue {name} not null,
  priority integer not null,
  state {name} not null,
  reason text,
  detail text,
  seed text not null,
  parent_id {name},
  parent_call bigint,                  -- the position of the call that spawned it
  ordinal bigint,                      -- its place in its group, or -1
  detached integer not null,
  root_id {name},
  epoch bigint not null default 0,     -- raised by every claim and takeover, and checked by every write
  rev bigint not null default 0,       -- of the last transition, which makes a repeated commit harmless
  worker {name},
  losses integer not null default 0,   -- workers lost since it last made progress
  mail bigint not null default 0,      -- raised with every message, so that a release cannot miss one
  ready_at bigint,                     -- set while it can be claimed
  wake_at bigint,
  created_at bigint not null,
  changed_at bigint not null,
  finished_at bigint,
  notes text,
  context text,
  outcome text,
  input text not null
);
create unique index perdure_runs_key on perdure.runs (key, workflow) where key is not null;
create index perdure_runs_ready on perdure.runs (queue, workflow, priority desc, ready_at, id)
  where ready_at is not null and losses < 2;
create index perdure_runs_suspect on perdure.runs (ready_at) where ready_at is not null and losses >= 2;
create index perdure_runs_wake on perdure.runs (wake_at) where wake_at is not null;
create index perdure_runs_mail on perdure.runs (worker) where worker is not null and mail > 0;
create index perdure_runs_state on perdure.runs (state, workflow, created_at, id);
create index perdure_runs_stalled on perdure.runs (reason, workflow, created_at, id) where state = 'stalled';
create index perdure_runs_finished on perdure.runs (finished_at, id) where finished_at is not null;
create unique index perdure_runs_children on perdure.runs (parent_id, parent_call, ordinal) where parent_id is not null;
create index perdure_runs_open_children on perdure.runs (parent_id, parent_call, ordinal)
  where parent_id is not null and finished_at is null;

-- The history. Lane 0 holds the body's calls, and lane n the finished ticks of the repeat at position n.
create table perdure.calls (
  run_id {name} not null,
  lane bigint not null,
  position bigint not null,
  rev bigint not null,
  name text not null,
  kind text not null,
  state text not null,
  ticked_at bigint,
  detail text not null,
  input text,
  outcome text,
  primary key (run_id, lane, position)
);
create index perdure_calls_ticks on perdure.calls (ticked_at) where ticked_at is not null;
create index perdure_calls_repeats on perdure.calls (run_id) where kind = 'repeat' and state not in ('completed', 'failed', 'cancelled');

-- Whatever reaches a run from outside: events, operators' actions, late results and the ends of children.
create table perdure.messages (
  id {serial},
  run_id {name} not null,
  token {name} not null,
  kind text not null,
  name text not null,
  sender text,
  sent_at bigint not null,
  state text not null,
  problem text,
  body text
);
create unique index perdure_messages_token on perdure.messages (run_id, token);
create index perdure_messages_new on perdure.messages (run_id, id) where state = 'new';

-- The call `call` of `run_id` needs the run `target` or, where part >= 0, the group that `target` spawned there.
create table perdure.joins (
  run_id {name} not null,
  call bigint not null,
  target {name} not null,
  part bigint not null,
  state text not null,                 -- attached, waiting or answered
  primary key (run_id, call)
);
create index perdure_joins_target on perdure.joins (target, part);

-- Work that a transition leaves for any worker, so that it need lock no run but its own.
create table perdure.signals (id {serial}, target {name} not null, part bigint not null);
create table perdure.cascades (
  id {serial},
  run_id {name} not null,
  after_call bigint not null,
  after_ordinal bigint not null,
  last_call bigint not null
);
create table perdure.gate_checks (id {serial}, gate {name} not null, due_at bigint not null);
create index perdure_gate_checks_due on perdure.gate_checks (due_at);

create table perdure.permits (
  id {serial},
  run_id {name} not null,
  ticket {name} not null,
  gate {name} not null,
  capacity integer not null,
  cooldown bigint not null,
  priority integer not null,
  state {name} not null,               -- asked, granted or cooling
  free_at bigint
);
create index perdure_permits_run on perdure.permits (run_id);
create index perdure_permits_gate on perdure.permits (gate, state, priority desc, id);

create table perdure.workers (
  id {name} primary key,
  lease bigint not null,
  started_at bigint not null,
  seen_at bigint not null,
  info text not null
);

create table perdure.schedules (
  name {name} primary key,
  definition text not null,
  paused integer not null default 0,
  next_at bigint,
  last_at bigint,
  last_run {name},
  missed bigint not null default 0,    -- ticks that no worker saw in time
  skipped bigint not null default 0    -- ticks that met a run that was still going
);
