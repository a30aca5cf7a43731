-- Changing stored jobs: one by its id, those that a listing found, a slice of a state, or a batch's members.

-- Its `how` is 'cancel', 'purge', 'retry', 'reschedule' or 'score'. Returns whether it applies to the job's state,
-- or NULL if it does and the job must stay as it is.
CREATE FUNCTION apply_change(c caller, was jobs, change jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    j jobs := was;
    how text := change->>'how';
BEGIN
    IF was.follows IS NOT NULL THEN
        was := read_again(was);
        j := was;
    END IF;
    -- Cancelling a failed job is a way to let the ordered jobs behind it go on.
    IF how = 'cancel' AND (j.shelf = 'none' OR j.keeps_place AND change ? 'by_id') THEN
        j.started := CASE WHEN j.state = 'running' THEN j.updated ELSE j.started END;
        PERFORM finish(c, was, j, 'cancelled', (change->>'reason')::bytea);
    ELSIF how = 'purge' AND j.state <> 'running' THEN
        IF is_needed(j) THEN
            RETURN NULL;
        END IF;
        PERFORM discard(c, was, 'cancelled');
    ELSIF how = 'retry' AND j.state IN ('failed', 'cancelled') THEN
        IF NOT retake_key(c, j) THEN
            RETURN NULL;
        END IF;
        j.attempts := 0;
        j.batch := (SELECT id FROM batches WHERE id = j.batch);
        PERFORM revive(c, was, j);
    ELSIF how = 'reschedule' AND j.state IN ('ready', 'scheduled') THEN
        j.in_backoff := NULL;
        PERFORM enqueue(c, was, j, (change->>'to')::bigint);
    ELSIF how = 'score' AND j.state IN ('ready', 'scheduled', 'waiting') THEN
        j.score := change->>'to';
        PERFORM place(c, was, j);
    ELSE
        RETURN false;
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION tally(applied boolean[]) RETURNS bigint[] LANGUAGE sql IMMUTABLE
RETURN (SELECT ARRAY[count(*) FILTER (WHERE one), count(*) FILTER (WHERE one IS NULL)] FROM unnest(applied) one);

CREATE FUNCTION change_job(c caller, job_id bigint, change jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
BEGIN
    SELECT * INTO j FROM jobs WHERE id = job_id AND EXISTS (SELECT FROM queues WHERE queues.id = queue) FOR UPDATE;
    RETURN CASE WHEN FOUND THEN apply_change(c, j, change || '{"by_id": true}') ELSE false END;
END $$;

-- The calls below lock many jobs. Like `propagate_outcomes`, they take 'flows' first, and so cannot deadlock with it.

-- Returns how many it changed, and how many had to stay.
CREATE FUNCTION change_listed(c caller, queue_id bigint, places jsonb, change jsonb) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    listed record;
    j jobs;
    applied boolean[] := '{}';
BEGIN
    PERFORM require_queue(queue_id), lock_for('flows');
    FOR listed IN SELECT * FROM jsonb_to_recordset(places) p (state state, rank bigint, id bigint) LOOP
        SELECT * INTO j FROM jobs WHERE id = listed.id FOR UPDATE;
        IF (j.queue, j.state, j.rank) = (queue_id, listed.state, listed.rank) THEN
            applied := applied || apply_change(c, j, change);
        END IF;
    END LOOP;
    RETURN tally(applied);
END $$;

CREATE FUNCTION is_in_pass(j jobs, change jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN ((j.prerequisites > 0) = (change->'dependents')::boolean) IS NOT FALSE;

CREATE FUNCTION next_id(c caller) RETURNS bigint LANGUAGE sql RETURN (SELECT last_value + is_called::integer FROM ids);

-- A time by which all jobs of a state had entered it. That is now, unless the clock has been set back.
CREATE FUNCTION last_entry(c caller, queue_id bigint, of_state text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    wanted state := of_state;
BEGIN
    RETURN greatest(c.now, (SELECT max(updated) FROM jobs WHERE queue = queue_id AND state = wanted));
END $$;

-- Changes the next jobs that entered their state by `cutoff`. Returns their tally, and the place of the last.
-- A retry has two passes, of which the second is for the jobs that wait for others.
CREATE FUNCTION change_slice(
    c caller, queue_id bigint, of_state text, at_lane bigint, at_rank bigint, at_id bigint, cutoff bigint,
    first_new_id bigint, change jsonb
) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    wanted state := of_state;
    j jobs;
    applied boolean[] := '{}';
BEGIN
    PERFORM require_queue(queue_id), lock_for('flows');
    FOR j IN SELECT * FROM jobs
        WHERE queue = queue_id AND state = wanted AND (lane, rank, id) > (at_lane, at_rank, at_id)
            AND updated <= cutoff AND id + 0 < first_new_id AND is_in_pass(jobs, change)
        ORDER BY lane, rank, id LIMIT 1024 FOR UPDATE
    LOOP
        applied := applied || apply_change(c, j, change);
    END LOOP;
    RETURN CASE WHEN FOUND THEN jsonb_build_array(tally(applied), jsonb_build_array(j.lane, j.rank, j.id)) END;
END $$;

-- Returns the last member that it looked at.
CREATE FUNCTION change_members(c caller, batch_id bigint, after_id bigint, change jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
BEGIN
    PERFORM lock_for('flows');
    FOR j IN SELECT * FROM jobs WHERE batch = batch_id AND id > after_id ORDER BY id LIMIT 1024 FOR UPDATE LOOP
        PERFORM apply_change(c, j, change) WHERE is_in_pass(j, change);
    END LOOP;
    RETURN j.id;
END $$;
