-- Times are nanoseconds since 1970. Durations are JSON, as an export writes them. Names and errors are
-- bytea, since they may hold a NUL.

CREATE TABLE store (
    -- The version of the tables.
    format integer NOT NULL,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- The version of the functions, and the oldest one whose clients can call them.
    functions integer NOT NULL DEFAULT 0,
    oldest_client integer NOT NULL DEFAULT 0
);

CREATE TYPE state AS ENUM ('ready', 'scheduled', 'running', 'completed', 'failed', 'cancelled', 'waiting');
CREATE TYPE outcome AS ENUM ('pending', 'succeeded', 'failed');
-- Named and ordered as the fields of `Totals`.
CREATE TYPE event AS ENUM (
    'pushed', 'popped', 'claimed', 'completed', 'retried', 'failed', 'cancelled', 'leases_lost', 'waited', 'unblocked',
    'dropped', 'expired');
-- The retention that a finished job is under. Each but 'held', where a flow keeps it, names a setting.
CREATE TYPE shelf AS ENUM ('none', 'held', 'keep_completed', 'keep_results', 'keep_failed', 'keep_cancelled');
CREATE TYPE job_error AS (attempt bigint, at bigint, message bytea);

-- For jobs and batches.
CREATE SEQUENCE ids;
-- For whatever needs only an order.
CREATE SEQUENCE serials;

CREATE TABLE queues (
    id bigint GENERATED ALWAYS AS IDENTITY (MAXVALUE 4294967295) PRIMARY KEY,
    name bytea NOT NULL UNIQUE,
    -- Rises with each change of its definition, which clients cache.
    version bigint NOT NULL DEFAULT 1,
    -- A copy of those in its definition, without their text.
    settings jsonb NOT NULL,
    has_groups boolean NOT NULL DEFAULT false,
    -- Whether its takers must go one at a time, for turns and limits to hold across machines.
    is_limited boolean GENERATED ALWAYS AS (has_groups OR settings->'limits' <> '{"max_running": null, "min_interval": null}') STORED,
    is_paused boolean GENERATED ALWAYS AS ((settings->'paused')::boolean) STORED,
    lease numeric GENERATED ALWAYS AS ((settings#>>'{lease,secs}')::numeric * 1000000000 + (settings#>>'{lease,nanos}')::numeric) STORED,
    last_start bigint
);
-- Its settings and shapes, which only clients read.
CREATE TABLE definitions (queue bigint PRIMARY KEY REFERENCES queues ON DELETE CASCADE, body bytea NOT NULL);
-- Deleted queues whose jobs and keys are still being removed.
CREATE TABLE dropped_queues (id bigint PRIMARY KEY);

CREATE TABLE jobs (
    id bigint PRIMARY KEY,
    queue bigint NOT NULL,
    state state NOT NULL,
    -- Its place within its state. The lane is a hash of its group, and the rank a score or a time.
    lane bigint NOT NULL,
    rank bigint NOT NULL,
    shelf shelf NOT NULL,
    score bigint NOT NULL,
    created bigint NOT NULL,
    updated bigint NOT NULL,
    due bigint,
    started bigint,
    attempts bigint NOT NULL,
    max_attempts bigint,
    backoff jsonb,
    time_limit jsonb,
    group_name bytea NOT NULL,
    -- A failed or cancelled job remembers the key that it held, to take it again if it is retried.
    key bytea,
    key_until_start boolean NOT NULL,
    progress jsonb,
    errors job_error[] NOT NULL,
    crashed boolean NOT NULL,
    shape integer NOT NULL,
    result_shape integer,
    -- Of its payload and result.
    bytes bigint NOT NULL,
    -- While it runs. A claim without an expiry lasts as long as the session that holds it.
    lease bigint,
    holder bigint,
    expiry bigint,
    is_blameless boolean,
    waited bigint,
    -- Its part in a flow, as in `FlowMarks`.
    batch bigint,
    linked boolean NOT NULL,
    prerequisites bigint NOT NULL,
    not_before bigint,
    blocked boolean NOT NULL,
    -- While it runs, whether it is a message that a channel's consumer has in hand.
    is_in_hand boolean,
    -- `HandlerOptions`, which only clients read.
    for_handler bytea,
    -- True while a pool has fetched it ahead, and has not said that it started.
    is_ahead boolean,
    -- As in `Details`, with NULL for false.
    expires_at bigint,
    crashed_again boolean,
    keeps_place boolean,
    in_backoff boolean,
    is_charged boolean,
    is_compressed boolean,
    successor bigint,
    follows bigint,
    -- A `push` from a caller's transaction that may update another job. Until `match_keys` has looked, it is due at time 0.
    unmatched jsonb
);
CREATE INDEX jobs_in_order ON jobs (queue, state, lane, rank, id);
-- A lookup by id compares the lease with IS NOT DISTINCT FROM. With `=`, a plan could scan all of this index.
CREATE INDEX jobs_by_expiry ON jobs (queue, expiry) WHERE lease IS NOT NULL;
CREATE INDEX jobs_by_shelf ON jobs (queue, shelf, updated, id) WHERE shelf > 'held';
CREATE INDEX jobs_that_expire ON jobs (expires_at) WHERE expires_at IS NOT NULL AND shelf = 'none' AND lease IS NULL;
CREATE INDEX kept_places ON jobs (queue, group_name, score, id) WHERE keeps_place;
CREATE INDEX jobs_in_backoff ON jobs (queue) WHERE in_backoff;
CREATE INDEX charged_jobs ON jobs (queue, group_name, score, id) WHERE is_charged AND state = 'ready';
CREATE INDEX members ON jobs (batch, id) WHERE batch IS NOT NULL;
CREATE INDEX unfinished_members ON jobs (batch) WHERE batch IS NOT NULL AND shelf = 'none';
-- Apart from their jobs, so that a move does not write them again.
CREATE TABLE bodies (job bigint PRIMARY KEY, payload bytea NOT NULL, result bytea);

CREATE TABLE keys (
    queue bigint,
    -- A key may be too long for an index.
    digest bytea,
    key bytea NOT NULL,
    job bigint NOT NULL,
    -- NULL while it is held for its unfinished job.
    expiry bigint,
    is_forever boolean NOT NULL,
    PRIMARY KEY (queue, digest)
);
CREATE INDEX ON keys (expiry) WHERE expiry IS NOT NULL;

CREATE TABLE groups (
    queue bigint REFERENCES queues ON DELETE CASCADE,
    name bytea,
    -- None of its ready jobs has a lower score. NULL if it has none.
    floor bigint,
    turn bigint NOT NULL DEFAULT 0,
    last_start bigint,
    limits jsonb,
    paused_until bigint,
    -- Whether a take has found it without ready jobs since its last start.
    has_left_line boolean NOT NULL DEFAULT false,
    -- It has been found unable to start a job. Takes pass it over until `wakes_at`, or until one of its jobs ends.
    is_parked boolean NOT NULL DEFAULT false,
    wakes_at bigint,
    -- How many of its jobs have started under a budget. Once that is spent, the floor is that of those jobs alone.
    used numeric NOT NULL DEFAULT 0,
    cools_until bigint,
    PRIMARY KEY (queue, name)
);
CREATE INDEX groups_in_line ON groups (queue, floor, turn) WHERE NOT is_parked;
CREATE INDEX parked_groups ON groups (queue, wakes_at) WHERE is_parked;
CREATE INDEX ON groups (queue, paused_until) WHERE paused_until IS NOT NULL;
-- Jobs that have become ready since the floors were last lowered, and without a score those that have stopped running.
-- It spares pushes and acks the takers' lock.
CREATE TABLE arrivals (queue bigint NOT NULL, name bytea NOT NULL, score bigint, serial bigint NOT NULL, cools_until bigint);
CREATE INDEX ON arrivals (queue);

CREATE TABLE schedules (
    queue bigint REFERENCES queues ON DELETE CASCADE,
    name bytea,
    revision bigint NOT NULL,
    -- Its rule and options, which only clients read. The next three columns overrule it.
    entry bytea NOT NULL,
    next_slot bigint NOT NULL,
    last_job bigint,
    shape integer NOT NULL,
    push jsonb NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (queue, name)
);
CREATE INDEX ON schedules (next_slot);

CREATE TABLE batches (
    id bigint PRIMARY KEY,
    name bytea NOT NULL UNIQUE,
    sealed boolean NOT NULL DEFAULT false,
    cancelled boolean NOT NULL DEFAULT false,
    keep_for jsonb NOT NULL,
    finished_at bigint,
    expiry bigint
);
CREATE INDEX ON batches (expiry) WHERE expiry IS NOT NULL;
-- A 'broken' edge leads from a failure that may yet be retried, and a 'dead' one from one that will not be.
CREATE TYPE edge_state AS ENUM ('pending', 'met', 'broken', 'dead');
CREATE TABLE edges (
    dependent bigint,
    prerequisite bigint,
    is_from_batch boolean NOT NULL,
    needs_success boolean NOT NULL,
    state edge_state NOT NULL,
    -- Set once the prerequisite has left the store.
    gone_as outcome,
    PRIMARY KEY (dependent, prerequisite)
);
CREATE INDEX ON edges (dependent, state);
CREATE INDEX ON edges (prerequisite, state);
-- Jobs and batches that flows must look at again.
CREATE TABLE news (
    serial bigint NOT NULL DEFAULT nextval('serials'),
    node bigint NOT NULL,
    -- Whether its outcome has changed, so that its dependents must hear.
    has_changed boolean NOT NULL,
    -- Whether it comes of something being unfinished again. No job is released while there are such.
    is_revival boolean NOT NULL,
    gone_as outcome
);
CREATE INDEX ON news (is_revival DESC, serial);
CREATE TABLE steps (job bigint, name bytea, encoding bytea NOT NULL, result bytea NOT NULL, PRIMARY KEY (job, name));

-- Calls only append here, so none waits for another's counter. `tidy` folds it into the tables below.
CREATE TABLE moves (
    serial bigint NOT NULL DEFAULT nextval('serials'),
    queue bigint NOT NULL,
    job bigint,
    batch bigint,
    at bigint,
    from_state state,
    from_shelf shelf,
    from_bytes bigint,
    to_state state,
    to_shelf shelf,
    to_bytes bigint,
    -- What its batch counts a removed job as.
    gone_as state,
    event event,
    attempt bigint,
    took bigint,
    reason bytea,
    -- How many like moves it stands for. Its bytes and `took` are their sums.
    jobs integer NOT NULL DEFAULT 1,
    -- Set if it changes the backlog of a group.
    group_name bytea
);
CREATE INDEX ON moves (queue);
CREATE INDEX ON moves (batch) WHERE batch IS NOT NULL;
CREATE TABLE counts (
    queue bigint REFERENCES queues ON DELETE CASCADE,
    state state,
    shelf shelf,
    jobs bigint NOT NULL,
    bytes bigint NOT NULL,
    -- When the oldest of these jobs outlives its retention, or expires.
    expiry bigint,
    PRIMARY KEY (queue, state, shelf)
);
CREATE INDEX ON counts (expiry) WHERE expiry IS NOT NULL;
-- The ready jobs of each named group that has any.
CREATE TABLE backlogs (queue bigint REFERENCES queues ON DELETE CASCADE, name bytea, jobs bigint NOT NULL, PRIMARY KEY (queue, name));
CREATE TABLE member_counts (
    batch bigint REFERENCES batches ON DELETE CASCADE,
    state state,
    jobs bigint NOT NULL,
    gone bigint NOT NULL,
    PRIMARY KEY (batch, state)
);
CREATE TABLE totals (
    queue bigint REFERENCES queues ON DELETE CASCADE,
    event event,
    total numeric NOT NULL,
    PRIMARY KEY (queue, event)
);
CREATE TABLE latencies (
    queue bigint REFERENCES queues ON DELETE CASCADE,
    is_of_runs boolean,
    bucket integer,
    times bigint NOT NULL,
    total numeric NOT NULL,
    PRIMARY KEY (queue, is_of_runs, bucket)
);
-- Queue 0 is the whole store.
CREATE TABLE history (
    queue bigint,
    period bigint,
    start bigint,
    pushed bigint NOT NULL,
    done bigint NOT NULL,
    retried bigint NOT NULL,
    failed bigint NOT NULL,
    leases_lost bigint NOT NULL,
    backlog bigint NOT NULL,
    waits bigint NOT NULL,
    waited numeric NOT NULL,
    runs bigint NOT NULL,
    ran numeric NOT NULL,
    PRIMARY KEY (queue, period, start)
);
CREATE INDEX ON history (period, start);

-- A session is one process's use of the store. It ends when its heartbeat stops.
CREATE TABLE sessions (
    id bigint PRIMARY KEY,
    name bytea NOT NULL,
    heard_at timestamptz NOT NULL,
    timeout interval NOT NULL,
    wants_events boolean NOT NULL,
    -- When another session found it silent for half of its timeout.
    missed_at timestamptz
);
-- The first three can refuse a push.
CREATE TYPE signal_kind AS ENUM ('bound', 'closed', 'closing', 'sender', 'receiver', 'migrating');
-- What a session says of a queue for as long as it lasts. The value is a bound, or names a set that closes together.
CREATE TABLE signals (
    queue bigint,
    kind signal_kind,
    session bigint REFERENCES sessions ON DELETE CASCADE,
    value bigint,
    PRIMARY KEY (queue, kind, session, value)
);
CREATE INDEX ON signals (session, value);
CREATE TABLE inbox (session bigint NOT NULL, serial bigint NOT NULL, event jsonb NOT NULL);
CREATE INDEX ON inbox (session, serial);
-- The last write on each of a session's connections. Without an answer, it never happened and now never will.
CREATE TABLE receipts (
    session bigint,
    slot bigint,
    request bigint NOT NULL,
    answer jsonb,
    written_at timestamptz NOT NULL,
    PRIMARY KEY (session, slot)
) WITH (fillfactor = 20);
-- The first of each session's pushers that wait for room. Lower tickets go first.
CREATE TABLE line (
    queue bigint,
    session bigint REFERENCES sessions ON DELETE CASCADE,
    ticket bigint NOT NULL,
    jobs bigint NOT NULL,
    PRIMARY KEY (queue, session)
);
-- The jobs whose end a session waits for. If retention removes one first, a copy is left here.
CREATE TABLE awaited (
    session bigint REFERENCES sessions ON DELETE CASCADE,
    job bigint,
    job_row json,
    payload bytea,
    result bytea,
    PRIMARY KEY (session, job)
);
CREATE INDEX ON awaited (job);

-- They have no primary key. Without this, a publication of all tables would forbid deleting from them.
ALTER TABLE store REPLICA IDENTITY FULL;
ALTER TABLE arrivals REPLICA IDENTITY FULL;
ALTER TABLE news REPLICA IDENTITY FULL;
ALTER TABLE moves REPLICA IDENTITY FULL;
ALTER TABLE inbox REPLICA IDENTITY FULL;
