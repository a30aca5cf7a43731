-- The commonest moves, for any number of jobs in one statement. Each does what `place` or `discard` would, which
-- cost several times as much. A job is plain here if the move concerns no key, successor, group or flow. Unless a session listens
-- to events, the like moves of many jobs share a row.

-- Adds ready jobs without a group.
CREATE FUNCTION add_plain(c caller, queue_id bigint, its_shape integer, scores bigint[], payloads bytea[])
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    is_heard CONSTANT boolean := EXISTS (SELECT FROM sessions WHERE wants_events);
    ids bigint[];
BEGIN
    WITH pushed AS (SELECT nextval('ids') AS id, * FROM (SELECT unnest(scores) AS score, unnest(payloads) AS payload) given),
    new_bodies AS (INSERT INTO bodies SELECT id, payload FROM pushed),
    new_jobs AS (
        INSERT INTO jobs (id, queue, state, lane, rank, shelf, score, created, updated, attempts, group_name, key_until_start,
            errors, crashed, shape, bytes, linked, prerequisites, blocked)
        SELECT id, queue_id, 'ready', 0, score, 'none', score, c.now, c.now, 0, '', false,
            '{}', false, its_shape, length(payload), false, 0, false
        FROM pushed),
    moved AS (
        INSERT INTO moves (queue, job, at, to_state, to_shelf, to_bytes, event, jobs)
        SELECT queue_id, job, c.now, 'ready', 'none', sum(length(payload)), 'pushed', count(*)
        FROM (SELECT CASE WHEN is_heard THEN id END AS job, payload FROM pushed) told GROUP BY job ORDER BY job)
    SELECT ARRAY(SELECT id FROM pushed) INTO ids;
    RETURN ids;
END $$;

-- The same for one job, which most pushes are.
CREATE FUNCTION add_one(c caller, queue_id bigint, its_shape integer, its_score bigint, its_payload bytea)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    job_id bigint := nextval('ids');
BEGIN
    WITH new_body AS (INSERT INTO bodies VALUES (job_id, its_payload)),
    moved AS (
        INSERT INTO moves (queue, job, at, to_state, to_shelf, to_bytes, event)
        VALUES (queue_id, job_id, c.now, 'ready', 'none', length(its_payload), 'pushed'))
    INSERT INTO jobs (id, queue, state, lane, rank, shelf, score, created, updated, attempts, group_name, key_until_start,
        errors, crashed, shape, bytes, linked, prerequisites, blocked)
    VALUES (job_id, queue_id, 'ready', 0, its_score, 'none', its_score, c.now, c.now, 0, '', false,
        '{}', false, its_shape, length(its_payload), false, 0, false);
    RETURN job_id;
END $$;

-- The next two end those of the claims that are held and plain, and return their places in the arrays. `job_ids` is
-- sorted, which makes `width_bucket` a binary search.

CREATE FUNCTION complete_plain(c caller, job_ids bigint[], leases bigint[]) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    places integer[];
BEGIN
    WITH completed AS (
        UPDATE jobs SET state = 'completed', lane = 0, rank = c.now, shelf = 'keep_completed', started = updated, updated = c.now,
            lease = NULL, holder = NULL, expiry = NULL
        WHERE id = ANY (job_ids) AND lease IS NOT DISTINCT FROM leases[width_bucket(id, job_ids)]
            AND (expiry > c.tick) IS NOT FALSE AND key IS NULL AND successor IS NULL AND NOT linked AND batch IS NULL
            AND lane = 0 AND is_ahead IS NULL AND (SELECT NOT has_groups FROM queues WHERE queues.id = queue)
        RETURNING queue, id, bytes, attempts, started),
    moved AS (
        INSERT INTO moves (queue, job, at, from_state, from_shelf, from_bytes, to_state, to_shelf, to_bytes, event, attempt, took)
        SELECT queue, id, c.now, 'running', 'none', bytes, 'completed', 'keep_completed', bytes, 'completed', attempts,
            span(started, c.now)
        FROM completed)
    SELECT ARRAY(SELECT width_bucket(id, job_ids) FROM completed) INTO places;
    RETURN places;
END $$;

CREATE FUNCTION pop_plain(c caller, job_ids bigint[], leases bigint[]) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    places integer[];
BEGIN
    WITH popped AS (
        DELETE FROM jobs WHERE id = ANY (job_ids) AND lease IS NOT DISTINCT FROM leases[width_bucket(id, job_ids)]
            AND (expiry > c.tick) IS NOT FALSE AND key IS NULL AND successor IS NULL AND NOT linked AND batch IS NULL
            AND lane = 0 AND is_ahead IS NULL AND (SELECT NOT has_groups FROM queues WHERE queues.id = queue)
        RETURNING queue, id, bytes),
    old_bodies AS (DELETE FROM bodies WHERE job = ANY (ARRAY(SELECT id FROM popped))),
    moved AS (
        INSERT INTO moves (queue, job, at, from_state, from_shelf, from_bytes, event)
        SELECT queue, id, c.now, 'running', 'none', bytes, 'popped' FROM popped)
    SELECT ARRAY(SELECT width_bucket(id, job_ids) FROM popped) INTO places;
    RETURN places;
END $$;

-- `complete_plain` for many jobs, which may have been fetched ahead.
CREATE FUNCTION complete_many(c caller, queue_ids bigint[], job_ids bigint[], leases bigint[]) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    is_heard CONSTANT boolean := EXISTS (SELECT FROM sessions WHERE wants_events);
    places integer[];
BEGIN
    WITH completed AS (
        -- `is_ahead` stays, to be returned. A completed job never runs again.
        UPDATE jobs SET state = 'completed', rank = c.now, shelf = 'keep_completed', started = updated, updated = c.now,
            lease = NULL, holder = NULL, expiry = NULL
        WHERE id = ANY (job_ids) AND lease IS NOT DISTINCT FROM leases[width_bucket(id, job_ids)]
            AND (expiry > c.tick) IS NOT FALSE AND key IS NULL AND successor IS NULL AND NOT linked AND batch IS NULL
            AND lane = 0 AND queue = ANY (ARRAY(SELECT id FROM queues WHERE id = ANY (queue_ids) AND NOT has_groups))
        RETURNING queue, id, bytes, attempts, waited, greatest(c.now - started, 0) AS took, is_ahead),
    alike AS (
        SELECT queue, CASE WHEN is_heard THEN id END AS job, count(*) AS jobs, count(is_ahead) AS unclaimed, sum(bytes) AS bytes,
            max(attempts) AS attempt, max(waited) AS waited, sum(took) AS took
        FROM completed GROUP BY 1, 2, latency_bucket(took)),
    moved AS (
        INSERT INTO moves (queue, job, at, jobs, event, attempt, took, from_state, from_shelf, from_bytes, to_state, to_shelf, to_bytes)
        SELECT queue, job, c.now, unclaimed, 'claimed'::event, attempt, waited,
            NULL::state, NULL::shelf, NULL::numeric, NULL::state, NULL::shelf, NULL::numeric
        FROM alike WHERE unclaimed > 0
        UNION ALL SELECT queue, job, c.now, jobs, 'completed', attempt, least(took, 9223372036854775807),
            'running', 'none', bytes, 'completed', 'keep_completed', bytes
        FROM alike)
    SELECT ARRAY(SELECT width_bucket(id, job_ids) FROM completed) INTO places;
    RETURN places;
END $$;

-- Removes those of these finished jobs that are in no flow. The caller has locked them.
CREATE FUNCTION discard_plain(c caller, row_ids tid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH removed AS (
        DELETE FROM jobs WHERE ctid = ANY (row_ids) AND NOT linked AND batch IS NULL RETURNING queue, id, state, shelf, bytes),
    old_bodies AS (DELETE FROM bodies WHERE job = ANY (ARRAY(SELECT id FROM removed)))
    INSERT INTO moves (queue, at, from_state, from_shelf, from_bytes, jobs)
    SELECT queue, c.now, state, shelf, sum(bytes), count(*) FROM removed GROUP BY queue, state, shelf;
END $$;
