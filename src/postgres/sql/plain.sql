-- The commonest moves, for any number of jobs in one statement. Each does what `place` or `discard` would, which
-- cost several times as much. A job is plain here if the move concerns no key and no flow.

-- Adds ready jobs without a group.
CREATE FUNCTION add_plain(c caller, queue_id bigint, its_shape integer, scores bigint[], payloads bytea[])
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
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
        INSERT INTO moves (queue, job, at, to_state, to_shelf, to_bytes, event)
        SELECT queue_id, id, c.now, 'ready', 'none', length(payload), 'pushed' FROM pushed)
    SELECT ARRAY(SELECT id FROM pushed) INTO ids;
    RETURN ids;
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
            AND (expiry > c.tick) IS NOT FALSE AND key IS NULL AND NOT linked AND batch IS NULL
            AND (SELECT true FROM queues WHERE queues.id = queue)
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
            AND (expiry > c.tick) IS NOT FALSE AND key IS NULL AND NOT linked AND batch IS NULL
            AND (SELECT true FROM queues WHERE queues.id = queue)
        RETURNING queue, id, bytes),
    old_bodies AS (DELETE FROM bodies WHERE job = ANY (ARRAY(SELECT id FROM popped))),
    moved AS (
        INSERT INTO moves (queue, job, at, from_state, from_shelf, from_bytes, event)
        SELECT queue, id, c.now, 'running', 'none', bytes, 'popped' FROM popped)
    SELECT ARRAY(SELECT width_bucket(id, job_ids) FROM popped) INTO places;
    RETURN places;
END $$;

-- Removes finished jobs, which the caller has locked.
CREATE FUNCTION discard_plain(c caller, row_ids tid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH removed AS (DELETE FROM jobs WHERE ctid = ANY (row_ids) RETURNING queue, id, state, shelf, bytes),
    old_bodies AS (DELETE FROM bodies WHERE job = ANY (ARRAY(SELECT id FROM removed)))
    INSERT INTO moves (queue, job, at, from_state, from_shelf, from_bytes) SELECT queue, id, c.now, state, shelf, bytes FROM removed;
END $$;
