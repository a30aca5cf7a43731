-- What version 2 changes in the tables of version 1. It rewrites no job, and reads them only for some indexes and counts. The functions are replaced afterwards.

-- Waits for the calls that write, and holds off new ones.
SELECT lock_for('store');

ALTER TABLE store ADD COLUMN functions integer NOT NULL DEFAULT 0, ADD COLUMN oldest_client integer NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN is_in_hand boolean, ADD COLUMN for_handler bytea, ADD COLUMN is_ahead boolean,
    ADD COLUMN expires_at bigint, ADD COLUMN crashed_again boolean, ADD COLUMN keeps_place boolean,
    ADD COLUMN in_backoff boolean, ADD COLUMN is_charged boolean, ADD COLUMN is_compressed boolean,
    ADD COLUMN successor bigint, ADD COLUMN follows bigint, ADD COLUMN unmatched jsonb;
CREATE INDEX jobs_that_expire ON jobs (expires_at) WHERE expires_at IS NOT NULL AND shelf = 'none' AND lease IS NULL;
CREATE INDEX kept_places ON jobs (queue, group_name, score, id) WHERE keeps_place;
CREATE INDEX jobs_in_backoff ON jobs (queue) WHERE in_backoff;
CREATE INDEX charged_jobs ON jobs (queue, group_name, score, id) WHERE is_charged AND state = 'ready';
CREATE TABLE backlogs (queue bigint REFERENCES queues ON DELETE CASCADE, name bytea, jobs bigint NOT NULL, PRIMARY KEY (queue, name));
INSERT INTO backlogs SELECT queue, group_name, count(*) FROM jobs
WHERE queue = ANY (ARRAY(SELECT id FROM queues WHERE has_groups)) AND state = 'ready' AND lane > 0 GROUP BY 1, 2;
ALTER TYPE event ADD VALUE 'dropped';
ALTER TYPE event ADD VALUE 'expired';
ALTER TYPE push ADD ATTRIBUTE for_handler bytea, ADD ATTRIBUTE expire_after numeric,
    ADD ATTRIBUTE on_duplicate text, ADD ATTRIBUTE is_compressed boolean;
ALTER TYPE ack ADD ATTRIBUTE repeats_after jsonb, ADD ATTRIBUTE payload_shape integer, ADD ATTRIBUTE is_compressed boolean;
CREATE TYPE bare_job AS (
    id bigint, queue bigint, state state, score bigint, created bigint, updated bigint, attempts bigint, shape integer, lease bigint);
ALTER TABLE moves ADD COLUMN jobs integer NOT NULL DEFAULT 1, ADD COLUMN group_name bytea;
ALTER TABLE groups ADD COLUMN has_left_line boolean NOT NULL DEFAULT false,
    ADD COLUMN is_parked boolean NOT NULL DEFAULT false, ADD COLUMN wakes_at bigint,
    ADD COLUMN used numeric NOT NULL DEFAULT 0, ADD COLUMN cools_until bigint;
DROP INDEX groups_queue_floor_turn_idx;
CREATE INDEX groups_in_line ON groups (queue, floor, turn) WHERE NOT is_parked;
CREATE INDEX parked_groups ON groups (queue, wakes_at) WHERE is_parked;
CREATE INDEX ON groups (queue, paused_until) WHERE paused_until IS NOT NULL;
ALTER TABLE arrivals RENAME job TO serial;
ALTER TABLE arrivals ALTER score DROP NOT NULL, ADD COLUMN cools_until bigint;
ALTER TABLE counts ADD COLUMN expiry bigint;
CREATE INDEX ON counts (expiry) WHERE expiry IS NOT NULL;
INSERT INTO moves (queue) SELECT id FROM queues WHERE has_max_age;
ALTER TABLE queues DROP COLUMN has_max_age;
CREATE TABLE line (
    queue bigint,
    session bigint REFERENCES sessions ON DELETE CASCADE,
    ticket bigint NOT NULL,
    jobs bigint NOT NULL,
    PRIMARY KEY (queue, session)
);
CREATE TABLE awaited (
    session bigint REFERENCES sessions ON DELETE CASCADE,
    job bigint,
    job_row json,
    payload bytea,
    result bytea,
    PRIMARY KEY (session, job)
);
CREATE INDEX ON awaited (job);

ALTER TABLE store REPLICA IDENTITY FULL;
ALTER TABLE arrivals REPLICA IDENTITY FULL;
ALTER TABLE news REPLICA IDENTITY FULL;
ALTER TABLE moves REPLICA IDENTITY FULL;
ALTER TABLE inbox REPLICA IDENTITY FULL;

-- Its answer has another type now.
DROP FUNCTION change_listed;
-- They have other parameters now, or are gone.
DROP FUNCTION is_finished, check_batches, admit_pushes, post_news, spread_news, check_room, recall_take;
DROP FUNCTION take, start_jobs, lock_next_jobs, next_job, dependents;

-- Every call of a client of version 1 begins here, so one that is still running stops before it changes anything.
CREATE OR REPLACE FUNCTION begin_call(
    schema_name text, settings text[], access text, session bigint, slot bigint, request bigint, manual_now bigint,
    manual_tick bigint
) RETURNS caller LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'a later release of sledq has upgraded this store; upgrade this program too';
END $$;

-- Version 1 stored its defaults as if they were chosen. Clients read a queue's definition by the same rule.
UPDATE queues SET settings = settings || '{"lease": null}' WHERE settings->'lease' = '{"secs": 300, "nanos": 0}';
UPDATE queues SET settings = jsonb_set(settings, '{keep_cancelled,max_count}', 'null')
WHERE settings->'keep_cancelled' = '{"max_count": 1000, "max_age": null}';
