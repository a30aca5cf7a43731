-- What is put off so that calls need not wait for each other. Every session does it about once a second, and
-- before it reads what it has changed.

CREATE FUNCTION shelved(queue_id bigint, on_shelf shelf) RETURNS TABLE (row_id tid, id bigint, updated bigint, bytes bigint)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT ctid, j.id, j.updated, j.bytes FROM jobs j WHERE queue = queue_id AND shelf > 'held' AND shelf = on_shelf;
END;

-- The caller has locked them.
CREATE FUNCTION remove_expired(c caller, row_ids tid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM awaited) THEN
        UPDATE awaited a SET (job_row, payload, result) = (SELECT s.job, s.payload, s.result FROM jobs j, shown(j) s WHERE j.id = a.job)
        WHERE job = ANY (ARRAY(SELECT id FROM jobs WHERE ctid = ANY (row_ids)));
    END IF;
    PERFORM discard(c, j, 'cancelled') FROM jobs j WHERE ctid = ANY (row_ids) AND (linked OR batch IS NOT NULL);
    PERFORM discard_plain(c, row_ids);
END $$;

-- Returns whether that was all.
CREATE FUNCTION apply_retention(c caller, q queues) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 8192;
    kept record;
    excess numeric;
    expired tid[];
    is_done boolean := true;
BEGIN
    FOR kept IN SELECT shelf, sum(jobs) - (rule->>'max_count')::numeric AS excess_jobs,
            sum(bytes) - (rule->>'max_bytes')::numeric AS excess_bytes, nanos(rule->'max_age') AS max_age
        FROM queue_counts, jsonb_object_field(q.settings, shelf::text) rule WHERE queue = q.id AND shelf > 'held' GROUP BY shelf, rule
    LOOP
        excess := greatest(kept.excess_jobs, 0);
        IF kept.excess_bytes > 0 THEN
            SELECT greatest(excess, count(*)) INTO excess FROM (
                SELECT sum(bytes) OVER (ORDER BY updated, id) - bytes AS before FROM shelved(q.id, kept.shelf) LIMIT most) oldest
            WHERE before < kept.excess_bytes;
        END IF;
        IF kept.max_age IS NOT NULL THEN
            SELECT greatest(excess, count(*)) INTO excess FROM (
                SELECT FROM shelved(q.id, kept.shelf)
                WHERE updated <= greatest(c.now - kept.max_age, -9223372036854775807)::bigint LIMIT most) aged;
        END IF;
        IF excess > 0 THEN
            -- Chosen first and locked then, so that no newer job goes in place of one that is locked.
            expired := ARRAY(SELECT row_id FROM shelved(q.id, kept.shelf) ORDER BY updated, id LIMIT least(excess, most));
            is_done := is_done AND cardinality(expired) < most;
            PERFORM remove_expired(c, ARRAY(SELECT ctid FROM jobs WHERE ctid = ANY (expired) FOR UPDATE SKIP LOCKED));
        END IF;
        IF kept.max_age IS NOT NULL THEN
            UPDATE counts SET expiry = (SELECT plus(updated, kept.max_age) FROM shelved(q.id, kept.shelf) ORDER BY updated LIMIT 1)
            WHERE (queue, shelf) = (q.id, kept.shelf);
        ELSE
            UPDATE counts SET expiry = NULL WHERE (queue, shelf) = (q.id, kept.shelf) AND expiry IS NOT NULL;
        END IF;
    END LOOP;
    RETURN is_done;
END $$;

CREATE FUNCTION tidy_groups(c caller, q queues) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Whoever has the lock is admitting the arrivals.
    IF pg_try_advisory_xact_lock(lock_key('take', q.id)) THEN
        PERFORM enable_groups(q.id) WHERE NOT q.has_groups;
        PERFORM admit_arrivals(q.id);
        DELETE FROM groups g WHERE queue = q.id AND NOT is_parked AND floor IS NULL AND limits IS NULL
            AND paused_until IS NULL AND used = 0 AND (throttle_end(q, g) > c.tick) IS NOT TRUE AND running_in(g) = 0
            AND NOT EXISTS (SELECT FROM jobs WHERE (queue, group_name) = (q.id, g.name) AND keeps_place OFFSET 0)
            AND (first_in_group(q.id, g.name)).id IS NULL;
        -- These stay, and need no further look until a job arrives.
        UPDATE groups SET is_parked = true, wakes_at = NULL WHERE queue = q.id AND NOT is_parked AND floor IS NULL AND used > 0;
    END IF;
END $$;

-- Does a slice. Returns whether that was all, and how many moves it folded.
CREATE FUNCTION tidy(c caller) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 16384;
    moved moves[];
    -- The rows that are no move, and only ask for a look at their queue.
    notes moves[];
    asked record;
    q queues;
    is_done boolean;
BEGIN
    PERFORM commit_lazily(), lock_for('tidy');
    WITH taken AS (DELETE FROM moves m WHERE ctid = ANY (ARRAY(SELECT ctid FROM moves ORDER BY serial LIMIT most)) RETURNING m)
    SELECT coalesce(array_agg(m), '{}') INTO moved FROM taken;
    is_done := cardinality(moved) < most;
    IF cardinality(moved) > 0 THEN
        PERFORM fold(c, moved);
        notes := ARRAY(SELECT DISTINCT ON (m.queue, m.reason) m FROM unnest(moved) m WHERE num_nonnulls(m.event, m.from_state, m.to_state) = 0);
    END IF;
    is_done := apply_own_expiries(c) AND is_done;
    FOR q IN SELECT * FROM queues
        WHERE id = ANY (ARRAY(SELECT m.queue FROM unnest(moved) m UNION SELECT queue FROM counts WHERE expiry <= c.now))
    LOOP
        is_done := match_keys(c, q.id, 1024) AND is_done;
        is_done := apply_retention(c, q) AND is_done;
        SELECT coalesce(bool_or(m.reason IS NULL), false) AS has_new_settings, bool_or(m.reason = 'drop') AS has_outside_pushes INTO asked
        FROM unnest(notes) m WHERE m.queue = q.id;
        IF q.settings ? 'expire_after' OR asked.has_new_settings THEN
            is_done := apply_expiry(c, q, asked.has_new_settings) AND is_done;
        END IF;
        PERFORM drop_for(c, q, 0, 0) WHERE asked.has_outside_pushes;
        PERFORM tidy_groups(c, q) WHERE q.has_groups OR EXISTS (SELECT FROM arrivals WHERE queue = q.id);
    END LOOP;
    -- A push in a caller's transaction may commit after its queue is deleted.
    INSERT INTO dropped_queues SELECT m.queue FROM unnest(moved) m WHERE m.from_state IS NULL AND m.to_state IS NOT NULL
    GROUP BY 1 HAVING NOT queue_exists(m.queue) ON CONFLICT DO NOTHING;

    DELETE FROM keys WHERE ctid = ANY (ARRAY(SELECT ctid FROM keys WHERE expiry <= c.now LIMIT most FOR UPDATE SKIP LOCKED));
    -- A set that has been finished stays closed, even if one of its jobs is retried.
    INSERT INTO signals SELECT s.queue, 'closed', s.session, 0 FROM signals s WHERE s.kind = 'closing'
        AND NOT has_signal(s.queue, 'closed') AND is_closed(s.queue) AND EXISTS (SELECT FROM sessions WHERE id = s.session FOR KEY SHARE)
    ON CONFLICT DO NOTHING;
    IF EXISTS (SELECT FROM news) OR EXISTS (SELECT FROM expired_batches(c)) THEN
        RAISE INFO 'outcomes changed';
    END IF;
    RETURN jsonb_build_array(is_done, (SELECT coalesce(sum(m.jobs), 0) FROM unnest(moved) m));
END $$;

CREATE FUNCTION disk_bytes(c caller) RETURNS numeric LANGUAGE sql
RETURN (SELECT sum(pg_total_relation_size(oid)) FROM pg_class
    WHERE relkind = 'r' AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'store'::regclass));

-- What there is, and the first thing that is wrong. It is STABLE, so that it sees one moment.
CREATE FUNCTION verify(c caller) RETURNS jsonb LANGUAGE plpgsql STABLE SET enable_seqscan = on SET enable_sort = on AS $$
BEGIN
    RETURN jsonb_build_array(jsonb_build_object(
        'queues', (SELECT count(*) FROM queues), 'jobs', (SELECT count(*) FROM jobs JOIN queues q ON q.id = queue),
        'keys', (SELECT count(*) FROM keys JOIN queues q ON q.id = queue), 'schedules', (SELECT count(*) FROM schedules),
        'batches', (SELECT count(*) FROM batches)
    ), coalesce(
        (SELECT format('job %s and its payload do not agree', coalesce(j.id, b.job)) FROM jobs j FULL JOIN bodies b ON b.job = j.id
            WHERE j.bytes IS DISTINCT FROM length(b.payload) + coalesce(length(b.result), 0) LIMIT 1),
        (SELECT format('queue %s has the wrong count of %s jobs', queue, state) FROM (
            SELECT queue, state, shelf, jobs, bytes FROM queue_counts UNION ALL SELECT queue, state, shelf, -1, -bytes FROM jobs) n
            JOIN queues q ON q.id = queue GROUP BY queue, state, shelf HAVING sum(jobs) <> 0 OR sum(bytes) <> 0 LIMIT 1),
        (SELECT format('batch %s has the wrong count of %s members', batch, state) FROM (
            SELECT batch, state, jobs FROM batch_counts UNION ALL SELECT batch, state, -1 FROM jobs) n
            JOIN batches b ON b.id = batch GROUP BY batch, state HAVING sum(jobs) <> 0 LIMIT 1),
        (SELECT format('a key is held for job %s, which is finished or gone', k.job) FROM keys k JOIN queues q ON q.id = k.queue
            WHERE k.expiry IS NULL AND NOT k.is_forever
            AND NOT EXISTS (SELECT FROM jobs j WHERE j.id = k.job AND j.shelf = 'none' AND j.key = k.key) LIMIT 1),
        (SELECT format('job %s waits for nothing that could end', j.id) FROM jobs j WHERE j.state = 'waiting'
            AND NOT EXISTS (SELECT FROM news) AND NOT has_edge_in(j.id, 'pending')
            AND NOT EXISTS (SELECT FROM jobs WHERE id = j.follows AND successor = j.id AND shelf = 'none') LIMIT 1),
        (SELECT format('a group of queue %s has the wrong backlog', queue) FROM (
            SELECT queue, name, jobs FROM group_backlogs
            UNION ALL SELECT queue, group_name, -1 FROM jobs WHERE state = 'ready' AND group_name <> '') n
            JOIN queues q ON q.id = queue GROUP BY queue, n.name HAVING sum(jobs) <> 0 LIMIT 1)));
END $$;
