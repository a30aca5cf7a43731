-- Flows. Edges are made and changed only under the lock 'flows'. A call that merely finishes a job does
-- not take it, and leaves a change for `propagate_outcomes`.

-- The edges that lead to a batch are from its guests: jobs that it waits for though they are no members, since they held
-- the key of a push into it.
CREATE FUNCTION batch_outcome(b batches) RETURNS outcome LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN NOT (b.sealed OR b.cancelled) OR EXISTS (SELECT FROM jobs WHERE batch = b.id AND shelf = 'none')
            OR NOT b.cancelled AND has_edge_in(b.id, 'pending') THEN 'pending'
        WHEN b.cancelled OR has_edge_in(b.id, 'broken') OR has_edge_in(b.id, 'dead') OR (
            SELECT sum(jobs + gone) FROM batch_counts WHERE batch = b.id AND state IN ('failed', 'cancelled')) > 0 THEN 'failed'
        ELSE 'succeeded' END;
END $$;

CREATE FUNCTION edge_state_for(the_outcome outcome, needs_success boolean, is_final boolean)
RETURNS edge_state LANGUAGE sql IMMUTABLE
RETURN CASE WHEN the_outcome = 'pending' THEN 'pending' WHEN the_outcome = 'succeeded' OR NOT needs_success THEN 'met'
    WHEN is_final THEN 'dead' ELSE 'broken'::edge_state END;

-- Whether a job that may still run depends on it.
CREATE FUNCTION is_pinned(node bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM edges WHERE prerequisite = node AND state IN ('pending', 'met'));
END $$;

-- Whether a job that has yet to complete may read this finished one among its prerequisites. Only a dependent that runs
-- whatever the outcome, and so still pins a batch that has failed, reads a failure.
CREATE FUNCTION is_needed(j jobs) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN j.shelf = 'held' AND (is_pinned(j.id) OR EXISTS (
        SELECT FROM batches b WHERE id = j.batch AND is_pinned(id) AND (j.state = 'completed' OR batch_outcome(b) = 'failed')));
END $$;

CREATE FUNCTION has_edge_in(job_id bigint, of_state edge_state) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM edges WHERE dependent = job_id AND state = of_state);
END $$;

-- Returns false if there is no such job, and NULL if the edge is there already.
CREATE FUNCTION link_to_job(c caller, from_id bigint, to_id bigint, on_success boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    was jobs;
    j jobs;
BEGIN
    SELECT * INTO was FROM jobs WHERE id = from_id FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF NOT was.linked OR was.shelf > 'held' THEN
        j := was;
        j.linked := true;
        j.shelf := least(j.shelf, 'held');
        PERFORM place(c, was, j);
        -- The edge may not need it held, as when it has failed.
        PERFORM post_outcome_change(from_id, false, false) WHERE j.shelf = 'held';
    END IF;
    INSERT INTO edges VALUES (
        to_id, from_id, false, on_success, edge_state_for(outcome_of(was.state), on_success, has_edge_in(from_id, 'dead')))
    ON CONFLICT DO NOTHING;
    RETURN nullif(FOUND, false);
END $$;

-- A new job has no dependents, so a circle closes only through a batch, or a running job that begins to wait.
-- The search can follow who waits for it, or what it waits for. Either may be thousands of jobs while the other is a few,
-- so the two take turns, with more steps each time.
CREATE FUNCTION refuse_circle(through bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    most bigint := 32;
    steps bigint;
    is_circle boolean;
BEGIN
    LOOP
        WITH RECURSIVE waiters (id, is_start) AS (
            SELECT through, true
            UNION SELECT waiter.id, false FROM waiters, LATERAL (
                SELECT dependent FROM edges WHERE prerequisite = waiters.id
                UNION ALL SELECT s.id FROM jobs h JOIN jobs s ON (s.id, s.follows) = (h.successor, h.id) WHERE h.id = waiters.id
                UNION ALL SELECT batch FROM jobs WHERE jobs.id = waiters.id AND batch IS NOT NULL) waiter (id))
        SELECT count(*), bool_or(id = through AND NOT is_start) INTO steps, is_circle FROM (TABLE waiters LIMIT most) seen;
        EXIT WHEN is_circle OR steps < most;
        WITH RECURSIVE needed (id, is_start) AS (
            SELECT through, true
            UNION SELECT need.id, false FROM needed, LATERAL (
                SELECT prerequisite FROM edges WHERE dependent = needed.id
                UNION ALL SELECT follows FROM jobs WHERE jobs.id = needed.id AND follows IS NOT NULL
                UNION ALL SELECT jobs.id FROM jobs WHERE batch = needed.id) need (id))
        SELECT count(*), bool_or(id = through AND NOT is_start) INTO steps, is_circle FROM (TABLE needed LIMIT most) seen;
        EXIT WHEN is_circle OR steps < most;
        most := most * 4;
    END LOOP;
    PERFORM refuse('circle') WHERE is_circle;
END $$;

CREATE FUNCTION tell_dependents(n news, the_outcome outcome, is_final boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH changed AS (
        UPDATE edges SET state = edge_state_for(the_outcome, needs_success, is_final), gone_as = n.gone_as
        WHERE prerequisite = n.node AND state < 'dead'
            AND (state <> edge_state_for(the_outcome, needs_success, is_final) OR n.gone_as IS NOT NULL)
        RETURNING dependent)
    INSERT INTO news (node, has_changed, is_revival)
    SELECT dependent, EXISTS (SELECT FROM batches WHERE id = dependent), the_outcome = 'pending' FROM changed ORDER BY dependent;
END $$;

-- For a job that will never run again, or a batch that is gone.
CREATE FUNCTION drop_prerequisites(job_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH dropped AS (DELETE FROM edges WHERE dependent = job_id RETURNING prerequisite)
    INSERT INTO news (node, has_changed, is_revival) SELECT prerequisite, false, false FROM dropped;
END $$;

CREATE FUNCTION block(c caller, was jobs, e edges) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    j jobs := was;
    why bytea := (SELECT 'its prerequisite, batch "' || name || '", did not succeed' FROM batches WHERE id = e.prerequisite);
BEGIN
    j.blocked := true;
    PERFORM finish(c, was, j, 'cancelled', coalesce(why, convert_to(CASE
        WHEN e.prerequisite = 0 THEN 'one of its prerequisites was lost'
        WHEN e.is_from_batch THEN 'its prerequisite was deleted, and had not succeeded'
        ELSE format('its prerequisite, job %s, failed or was cancelled', e.prerequisite) END, 'UTF8')));
END $$;

-- Does to a waiting or held job whatever its edges now call for.
CREATE FUNCTION review_job(c caller, n news) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    was jobs;
    j jobs;
    cause edges;
BEGIN
    SELECT * INTO was FROM jobs WHERE id = n.node AND (state = 'waiting' AND follows IS NULL OR shelf = 'held') FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    j := was;
    SELECT * INTO cause FROM edges WHERE dependent = j.id AND state >= 'broken' ORDER BY state DESC LIMIT 1;
    IF j.state = 'waiting' THEN
        IF cause.state IS NOT NULL THEN
            PERFORM block(c, was, cause);
        ELSIF has_edge_in(j.id, 'pending') THEN
            NULL;
        ELSIF n.is_revival THEN
            -- One of its prerequisites may be about to wait again.
            PERFORM post_outcome_change(j.id, false, false);
        ELSE
            j.not_before := NULL;
            PERFORM enqueue(c, was, j, was.not_before, 'unblocked');
        END IF;
    ELSIF j.blocked AND cause.state IS NULL THEN
        IF retake_key(c, j) THEN
            PERFORM revive(c, was, j);
        ELSE
            -- Another job does its work now, so it stays cancelled like any other.
            UPDATE jobs SET blocked = false WHERE id = j.id;
            PERFORM post_outcome_change(j.id, false, false);
        END IF;
    ELSIF NOT (j.blocked AND cause.state = 'broken' OR is_pinned(j.id) OR EXISTS (SELECT FROM batches WHERE id = j.batch)) THEN
        -- No flow needs it any more, so its queue's retention takes over.
        j.shelf := shelf_for(j);
        j.batch := NULL;
        IF NOT (j.prerequisites > 0 AND j.state <> 'completed' OR EXISTS (SELECT FROM edges WHERE prerequisite = j.id)
            OR EXISTS (SELECT FROM steps WHERE job = j.id)) THEN
            j.linked := false;
            j.prerequisites := 0;
        END IF;
        PERFORM place(c, was, j);
    END IF;
END $$;

CREATE FUNCTION tend(c caller, n news) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    now_in state := (SELECT state FROM jobs WHERE id = n.node);
    b batches;
    the_outcome outcome;
    is_final boolean;
BEGIN
    IF n.gone_as IS NOT NULL THEN
        PERFORM tell_dependents(n, n.gone_as, true);
        UPDATE edges SET gone_as = n.gone_as WHERE prerequisite = n.node AND state = 'dead' AND gone_as IS NULL;
        PERFORM drop_prerequisites(n.node);
        INSERT INTO news (node, has_changed, is_revival) SELECT id, false, false FROM jobs WHERE batch = n.node;
    ELSIF now_in IS NOT NULL THEN
        is_final := has_edge_in(n.node, 'dead');
        IF now_in = 'waiting' AND (is_final OR has_edge_in(n.node, 'broken')) THEN
            -- It was retried in vain and is cancelled again below, so its dependents need not stir.
            NULL;
        ELSIF n.has_changed OR is_final AND EXISTS (SELECT FROM edges WHERE prerequisite = n.node AND state = 'broken') THEN
            PERFORM tell_dependents(n, outcome_of(now_in), is_final);
        END IF;
        IF now_in = 'completed' THEN
            PERFORM drop_prerequisites(n.node);
        END IF;
        PERFORM review_job(c, n);
    ELSIF n.has_changed THEN
        SELECT * INTO b FROM batches WHERE id = n.node;
        the_outcome := batch_outcome(b);
        IF FOUND AND (the_outcome <> 'pending' OR b.finished_at IS NOT NULL OR n.is_revival) THEN
            b.finished_at := CASE WHEN the_outcome <> 'pending' THEN coalesce(b.finished_at, c.now) END;
            UPDATE batches SET finished_at = b.finished_at, expiry = plus(b.finished_at, nanos(keep_for)) WHERE id = b.id;
            PERFORM tell_dependents(n, the_outcome, false);
        END IF;
    END IF;
END $$;

CREATE FUNCTION remove_batch(b batches) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM post_outcome_change(b.id, true, false, CASE WHEN batch_outcome(b) = 'succeeded' THEN 'succeeded' ELSE 'failed'::outcome END);
    DELETE FROM batches WHERE id = b.id;
END $$;

CREATE FUNCTION expired_batches(c caller) RETURNS SETOF batches LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT * FROM batches b
    WHERE expiry <= c.now AND NOT EXISTS (SELECT FROM edges WHERE prerequisite = b.id) AND batch_outcome(b) <> 'pending' LIMIT 100;
END;

-- Deals with a slice of the changed outcomes, and returns whether that was all. Any session may go on where another stopped.
CREATE FUNCTION propagate_outcomes(c caller) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    n news;
BEGIN
    PERFORM commit_lazily(), lock_for('flows');
    FOR step IN 1..256 LOOP
        DELETE FROM news WHERE ctid = (SELECT ctid FROM news ORDER BY is_revival DESC, serial LIMIT 1) RETURNING * INTO n;
        IF FOUND THEN
            PERFORM tend(c, n);
        ELSE
            PERFORM remove_batch(b) FROM expired_batches(c) b;
            IF NOT FOUND THEN
                RETURN true;
            END IF;
        END IF;
    END LOOP;
    RETURN false;
END $$;

CREATE FUNCTION dependents(c caller, node bigint, after_id bigint, most bigint) RETURNS bigint[] LANGUAGE sql
RETURN ARRAY(SELECT dependent FROM (SELECT dependent FROM edges WHERE prerequisite = node OFFSET 0) all_of_them
    WHERE dependent > after_id ORDER BY dependent LIMIT most);

CREATE FUNCTION prerequisites(c caller, job_id bigint, after_id bigint) RETURNS jsonb[] LANGUAGE sql
RETURN ARRAY(
    SELECT jsonb_build_array(prerequisite, is_from_batch AND gone_as IS NULL) FROM edges
    WHERE dependent = job_id AND prerequisite > after_id ORDER BY prerequisite LIMIT 256);
