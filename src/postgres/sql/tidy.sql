-- What is put off so that calls need not wait for each other. Every session does it about once a second, and
-- before it reads what it has changed.

-- Returns whether that was all.
CREATE FUNCTION apply_retention(c caller, q queues) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 2048;
    kept record;
    oldest record;
    excess_jobs numeric;
    excess_bytes numeric;
    cutoff numeric;
    expired bigint[] := '{}';
    locked record;
    plain_rows tid[] := '{}';
BEGIN
    FOR kept IN SELECT shelf, sum(jobs) AS jobs, sum(bytes) AS bytes, q.settings->(shelf::text) AS rule
        FROM queue_counts WHERE queue = q.id AND shelf > 'held' GROUP BY shelf
    LOOP
        excess_jobs := kept.jobs - (kept.rule->>'max_count')::numeric;
        excess_bytes := kept.bytes - (kept.rule->>'max_bytes')::numeric;
        cutoff := c.now - nanos(kept.rule->'max_age');
        FOR oldest IN SELECT id, updated, bytes FROM jobs WHERE queue = q.id AND shelf > 'held' AND shelf = kept.shelf
            ORDER BY updated, id LIMIT most - cardinality(expired)
        LOOP
            EXIT WHEN (excess_jobs > 0 OR excess_bytes > 0 OR oldest.updated <= cutoff) IS NOT TRUE;
            excess_jobs := excess_jobs - 1;
            excess_bytes := excess_bytes - oldest.bytes;
            expired[cardinality(expired) + 1] := oldest.id;
        END LOOP;
    END LOOP;
    -- Locked only now, since the loop reads ahead of what is to go.
    FOR locked IN SELECT ctid AS row_id, j FROM jobs j WHERE id = ANY (expired) FOR UPDATE SKIP LOCKED LOOP
        CONTINUE WHEN (locked.j).shelf <= 'held';
        IF (locked.j).linked OR (locked.j).batch IS NOT NULL THEN
            PERFORM discard(c, locked.j, 'cancelled');
        ELSE
            plain_rows[cardinality(plain_rows) + 1] := locked.row_id;
        END IF;
    END LOOP;
    PERFORM discard_plain(c, plain_rows);
    RETURN cardinality(expired) < most;
END $$;

CREATE FUNCTION tidy_groups(c caller, q queues) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Whoever has the lock is admitting the arrivals.
    IF pg_try_advisory_xact_lock(lock_key('take', q.id)) THEN
        PERFORM admit_arrivals(q.id);
        DELETE FROM groups g WHERE queue = q.id AND floor IS NULL AND limits IS NULL
            AND paused_until IS NULL AND (throttle_end(q, g) > c.tick) IS NOT TRUE AND running_in(g) = 0;
    END IF;
END $$;

-- Does a slice. Returns whether that was all, and how many moves it folded.
CREATE FUNCTION tidy(c caller) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 16384;
    moved moves[];
    q queues;
    is_done boolean;
BEGIN
    PERFORM commit_lazily(), lock_for('tidy');
    WITH taken AS (DELETE FROM moves m WHERE ctid = ANY (ARRAY(SELECT ctid FROM moves ORDER BY serial LIMIT most)) RETURNING m)
    SELECT coalesce(array_agg(m), '{}') INTO moved FROM taken;
    is_done := cardinality(moved) < most;
    IF cardinality(moved) > 0 THEN
        PERFORM fold(c, moved);
    END IF;
    FOR q IN SELECT * FROM queues
        WHERE id = ANY (ARRAY(SELECT m.queue FROM unnest(moved) m UNION SELECT id FROM queues WHERE has_max_age))
    LOOP
        is_done := apply_retention(c, q) AND is_done;
        PERFORM tidy_groups(c, q) WHERE q.has_groups;
    END LOOP;

    DELETE FROM keys WHERE ctid = ANY (ARRAY(SELECT ctid FROM keys WHERE expiry <= c.now LIMIT most FOR UPDATE SKIP LOCKED));
    -- A set that has been finished stays closed, even if one of its jobs is retried.
    INSERT INTO signals SELECT s.queue, 'closed', s.session, 0 FROM signals s WHERE s.kind = 'closing'
        AND NOT has_signal(s.queue, 'closed') AND is_closed(s.queue) AND EXISTS (SELECT FROM sessions WHERE id = s.session FOR KEY SHARE)
    ON CONFLICT DO NOTHING;
    IF EXISTS (SELECT FROM news) OR EXISTS (SELECT FROM expired_batches(c)) THEN
        RAISE INFO 'news';
    END IF;
    RETURN jsonb_build_array(is_done, cardinality(moved));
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
            AND NOT EXISTS (SELECT FROM news) AND NOT has_edge_in(j.id, 'pending') LIMIT 1)));
END $$;
