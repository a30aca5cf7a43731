-- The ways a job changes. Each takes a row that the caller has locked, and all end in `place` or `discard`.

CREATE FUNCTION post_outcome_change(of_node bigint, changed boolean, revived boolean, gone outcome DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO news (node, has_changed, is_revival, gone_as) VALUES (of_node, changed, revived, gone);
    -- The client hears this, and calls `propagate_outcomes` once it has committed and holds no lock.
    RAISE INFO 'outcomes changed';
END $$;

-- An open batch cannot finish, so that change can wait for the next `tidy`. It is posted in case a seal is under way.
CREATE FUNCTION tell_batch(batch_id bigint, revived boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM batches WHERE id = batch_id AND (sealed OR cancelled)) THEN
        PERFORM post_outcome_change(batch_id, true, revived);
    ELSE
        INSERT INTO news (node, has_changed, is_revival) VALUES (batch_id, true, revived);
    END IF;
END $$;

CREATE FUNCTION shelf_for(j jobs) RETURNS shelf LANGUAGE sql IMMUTABLE
RETURN CASE WHEN j.result_shape IS NOT NULL THEN 'keep_results' WHEN j.state = 'completed' THEN 'keep_completed'
    WHEN j.state = 'failed' THEN 'keep_failed' ELSE 'keep_cancelled'::shelf END;

-- A job of a group has given up its place, so the group may be able to start another.
CREATE FUNCTION note_stop(j jobs) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO arrivals VALUES (j.queue, j.group_name, NULL, nextval('serials'));
END $$;

-- The same for one that was running, after which the group may have to cool down.
CREATE FUNCTION note_end(c caller, was jobs) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO arrivals SELECT q.id, was.group_name, NULL, nextval('serials'), plus(c.tick, rest_after(
        limits_of(q, (SELECT g FROM groups g WHERE (queue, name) = (q.id, was.group_name)))->'cool_down', span(was.updated, c.now)))
    FROM queues q WHERE id = was.queue AND has_groups;
END $$;

-- Stores `j` in place of `was`, which is NULL for a new job. If `j.keeps_place` is false, the job gives its place up.
CREATE FUNCTION place(c caller, was jobs, j jobs, the_event event DEFAULT NULL, why bytea DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    has_run boolean := was.state = 'running' AND j.state <> 'running';
BEGIN
    j.lane := CASE WHEN j.state IN ('ready', 'running') THEN lane_of(j.group_name) ELSE 0 END;
    j.rank := CASE j.state WHEN 'ready' THEN j.score WHEN 'scheduled' THEN j.due WHEN 'running' THEN 0
        WHEN 'waiting' THEN 0 ELSE j.updated END;
    IF was.id IS NOT NULL THEN
        -- A ready job keeps its place by its rank.
        j.keeps_place := CASE WHEN j.state NOT IN ('scheduled', 'failed') OR NOT j.keeps_place THEN NULL
            WHEN has_run THEN nullif(is_ordered(j.queue, j.group_name), false) ELSE was.keeps_place END;
        IF was.keeps_place AND j.group_name <> '' THEN
            PERFORM note_stop(j);
        END IF;
        j.in_backoff := CASE WHEN j.state = 'scheduled' THEN j.in_backoff END;
        IF j.follows IS NOT NULL AND j.state <> 'waiting' THEN
            j.follows := NULL;
            j.not_before := NULL;
        END IF;
    END IF;
    IF has_run THEN
        j.lease := NULL;
        j.holder := NULL;
        j.expiry := NULL;
        j.is_ahead := NULL;
        IF was.is_ahead THEN
            PERFORM note(c, was, 'claimed', was.waited);
        END IF;
        PERFORM note_end(c, was);
    END IF;
    IF was.id IS NULL THEN
        INSERT INTO jobs SELECT (j).*;
    ELSE
        UPDATE jobs SET state = j.state, lane = j.lane, rank = j.rank, shelf = j.shelf, score = j.score,
            updated = j.updated, due = j.due, started = j.started, attempts = j.attempts, key = j.key,
            key_until_start = j.key_until_start, progress = j.progress, errors = j.errors, crashed = j.crashed,
            shape = j.shape, result_shape = j.result_shape, bytes = j.bytes, lease = j.lease, holder = j.holder,
            expiry = j.expiry, is_blameless = j.is_blameless, waited = j.waited, batch = j.batch, linked = j.linked,
            prerequisites = j.prerequisites, not_before = j.not_before, blocked = j.blocked, is_in_hand = j.is_in_hand,
            is_ahead = j.is_ahead, crashed_again = j.crashed_again, keeps_place = j.keeps_place, created = j.created,
            expires_at = j.expires_at, in_backoff = j.in_backoff, is_charged = j.is_charged, is_compressed = j.is_compressed,
            successor = j.successor, follows = j.follows, unmatched = CASE WHEN j.due = 0 THEN unmatched END
        WHERE id = j.id;
    END IF;
    INSERT INTO moves (
        queue, job, batch, at, from_state, from_shelf, from_bytes, to_state, to_shelf, to_bytes, event, attempt, took, reason,
        group_name
    ) VALUES (
        j.queue, j.id, j.batch, c.now, was.state, was.shelf, was.bytes, j.state, j.shelf, j.bytes, the_event,
        CASE WHEN has_run OR j.state = 'running' THEN j.attempts END,
        CASE WHEN has_run AND j.started IS NOT NULL THEN span(j.started, c.now)
            WHEN was.state = 'ready' AND j.state = 'running' THEN j.waited END,
        why, CASE WHEN 'ready' IN (was.state, j.state) THEN nullif(j.group_name, '') END
    );
    IF j.state = 'ready' THEN
        INSERT INTO arrivals SELECT j.queue, j.group_name, j.score, nextval('serials') FROM queues
        WHERE id = j.queue AND (has_groups OR j.group_name <> '');
    END IF;
    IF was.id IS NOT NULL AND outcome_of(was.state) <> outcome_of(j.state) THEN
        IF j.linked THEN
            PERFORM post_outcome_change(j.id, true, j.shelf = 'none');
        END IF;
        IF j.batch IS NOT NULL THEN
            PERFORM tell_batch(j.batch, j.shelf = 'none');
        END IF;
    END IF;
END $$;

-- For an event that is no move of its own.
CREATE FUNCTION note(c caller, j jobs, the_event event, duration bigint DEFAULT NULL, why bytea DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO moves (queue, job, at, event, attempt, took, reason)
    VALUES (j.queue, j.id, c.now, the_event, CASE WHEN j.state = 'running' THEN j.attempts END, duration, why);
END $$;

CREATE FUNCTION with_error(c caller, j jobs, message bytea) RETURNS job_error[] LANGUAGE sql IMMUTABLE
RETURN j.errors[cardinality(j.errors) - 3:] || (j.attempts, c.now, message)::job_error;

-- Returns whether the job still had it.
CREATE FUNCTION release_key(j jobs) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM keys WHERE (queue, digest, job) = (j.queue, sha256(j.key), j.id) AND expiry IS NULL AND NOT is_forever;
    RETURN FOUND;
END $$;

CREATE FUNCTION key_holder(c caller, queue_id bigint, the_key bytea) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT job FROM keys WHERE (queue, digest) = (queue_id, sha256(the_key)) AND (expiry > c.now) IS NOT FALSE);
END $$;

-- Returns whether it was free.
CREATE FUNCTION take_key(c caller, queue_id bigint, the_key bytea, job_id bigint, ends bigint, forever boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- An upsert would lock a key that stays taken, and so hold up the end of its job.
    DELETE FROM keys WHERE (queue, digest) = (queue_id, sha256(the_key)) AND expiry <= c.now;
    INSERT INTO keys VALUES (queue_id, sha256(the_key), the_key, job_id, ends, forever) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;

-- Makes a job ready, or scheduled if `run_at` is still to come.
CREATE FUNCTION enqueue(c caller, was jobs, j jobs, run_at bigint, the_event event DEFAULT NULL, why bytea DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    j.due := CASE WHEN run_at > c.now THEN run_at END;
    j.state := CASE WHEN j.due IS NULL THEN 'ready' ELSE 'scheduled'::state END;
    j.updated := c.now;
    j.shelf := 'none';
    PERFORM place(c, was, j, the_event, why);
END $$;

CREATE FUNCTION make_wait(c caller, was jobs, j jobs) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    j.state := 'waiting';
    j.updated := c.now;
    j.due := NULL;
    j.blocked := false;
    j.shelf := 'none';
    PERFORM place(c, was, j, 'waited');
END $$;

-- Locks the job that is waiting to take over from `j`, if there is one.
CREATE FUNCTION successor_of(j jobs) RETURNS jobs LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT s FROM jobs s WHERE id = j.successor AND follows = j.id FOR UPDATE);
END $$;

-- For a job that has ended. Its successor gets its key, and may start. Returns whether it was holding that key.
CREATE FUNCTION free_key(c caller, j jobs) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    was jobs;
    next jobs;
    was_held boolean;
BEGIN
    IF j.successor IS NOT NULL THEN
        was := successor_of(j);
    END IF;
    IF was.id IS NULL THEN
        RETURN j.key IS NOT NULL AND release_key(j);
    END IF;
    UPDATE keys SET job = was.id WHERE (queue, digest, job) = (j.queue, sha256(was.key), j.id)
    RETURNING expiry IS NULL AND NOT is_forever INTO was_held;
    next := was;
    next.key := CASE WHEN was_held THEN was.key END;
    PERFORM enqueue(c, was, next, was.not_before, 'unblocked');
    RETURN was_held IS TRUE;
END $$;

-- A successor that bulk work has read may have started since, as that work ended the job before it.
CREATE FUNCTION read_again(j jobs) RETURNS jobs LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT now FROM jobs now WHERE id = j.id);
END $$;

CREATE FUNCTION finish(c caller, was jobs, j jobs, goal state, why bytea DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    lost_key bytea;
BEGIN
    IF (j.key IS NOT NULL OR j.successor IS NOT NULL) AND was.shelf = 'none' AND j.follows IS NULL THEN
        -- Whatever its hold was, a job with a successor loses its key, and a retry must not run it beside or after the update.
        IF j.successor IS NOT NULL AND goal <> 'completed' THEN
            lost_key := (successor_of(j)).key;
        END IF;
        j.key := CASE WHEN free_key(c, j) AND goal <> 'completed' THEN j.key ELSE lost_key END;
        j.successor := NULL;
    END IF;
    IF why IS NOT NULL THEN
        j.errors := with_error(c, j, why);
    END IF;
    j.state := goal;
    j.updated := c.now;
    j.due := NULL;
    j.shelf := CASE WHEN j.linked OR j.batch IS NOT NULL THEN 'held' ELSE shelf_for(j) END;
    PERFORM place(c, was, j, goal::text::event, why);
END $$;

-- For a job that is to be revived. Returns false if another has taken its key since. Like `commit_jobs`, it does not wait long.
CREATE FUNCTION retake_key(c caller, j jobs) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
BEGIN
    RETURN CASE WHEN j.key IS NULL THEN true ELSE take_key(c, j.queue, j.key, j.id, NULL, false) END;
END $$;

-- Makes a failed or cancelled job ready or waiting. It has its key back.
CREATE FUNCTION revive(c caller, was jobs, j jobs) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF j.prerequisites > 0 THEN
        PERFORM make_wait(c, was, j);
    ELSE
        PERFORM enqueue(c, was, j, NULL);
    END IF;
END $$;

-- Removes a job for good. If it is unfinished, flows count it as `ends_as`.
CREATE FUNCTION discard(c caller, j jobs, ends_as state, the_event event DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF j.follows IS NOT NULL THEN
        j := read_again(j);
    END IF;
    ends_as := CASE WHEN j.shelf = 'none' THEN ends_as ELSE j.state END;
    DELETE FROM jobs WHERE id = j.id;
    DELETE FROM bodies WHERE job = j.id;
    INSERT INTO moves (queue, job, batch, at, from_state, from_shelf, from_bytes, gone_as, event, group_name)
    VALUES (j.queue, j.id, j.batch, c.now, j.state, j.shelf, j.bytes, ends_as, the_event,
        CASE WHEN j.state = 'ready' THEN nullif(j.group_name, '') END);
    IF j.state = 'running' THEN
        PERFORM note_end(c, j);
    ELSIF j.keeps_place AND j.group_name <> '' THEN
        PERFORM note_stop(j);
    END IF;
    IF j.key IS NOT NULL OR j.successor IS NOT NULL THEN
        PERFORM free_key(c, j);
    END IF;
    IF j.linked THEN
        DELETE FROM steps WHERE job = j.id;
        PERFORM post_outcome_change(j.id, true, false, outcome_of(ends_as));
    END IF;
    IF j.batch IS NOT NULL AND j.shelf = 'none' THEN
        PERFORM tell_batch(j.batch, false);
    END IF;
END $$;
