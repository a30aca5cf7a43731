-- Counts are what is folded plus what the newer moves add. Both are read in one snapshot, so they are exact.

CREATE FUNCTION changes_of(m moves) RETURNS TABLE (state state, shelf shelf, jobs bigint, bytes bigint, gone bigint)
LANGUAGE sql IMMUTABLE BEGIN ATOMIC
    SELECT * FROM (VALUES
        (m.from_state, m.from_shelf, -m.jobs::bigint, -m.from_bytes, 0::bigint),
        (m.to_state, m.to_shelf, m.jobs, m.to_bytes, 0),
        (m.gone_as, NULL, 0, 0, 1)
    ) AS change (state) WHERE change.state IS NOT NULL;
END;

CREATE VIEW queue_counts AS
SELECT queue, state, shelf, jobs, bytes FROM counts
UNION ALL SELECT m.queue, x.state, x.shelf, x.jobs, x.bytes FROM moves m, changes_of(m) x WHERE x.shelf IS NOT NULL;

CREATE VIEW batch_counts AS
SELECT batch, state, jobs, gone FROM member_counts
UNION ALL SELECT m.batch, x.state, x.jobs, x.gone FROM moves m, changes_of(m) x WHERE m.batch IS NOT NULL;

CREATE FUNCTION backlog_change(m moves) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN m.jobs * ((m.to_state IS NOT DISTINCT FROM 'ready')::integer - (m.from_state IS NOT DISTINCT FROM 'ready')::integer);

CREATE VIEW group_backlogs AS
SELECT queue, name, jobs FROM backlogs
UNION ALL SELECT m.queue, m.group_name, backlog_change(m) FROM moves m WHERE m.group_name IS NOT NULL;

CREATE FUNCTION with_all_states(some_counts jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN '{"ready": 0, "scheduled": 0, "running": 0, "completed": 0, "failed": 0, "cancelled": 0, "waiting": 0}'
    || coalesce(some_counts, '{}');

CREATE FUNCTION counts_of(queue_id bigint) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN with_all_states((SELECT jsonb_object_agg(state, n) FROM (
        SELECT state, sum(jobs) AS n FROM queue_counts WHERE queue = queue_id GROUP BY state) sums));
END $$;

CREATE FUNCTION totals_of(queue_id bigint) RETURNS jsonb LANGUAGE sql STABLE
RETURN (SELECT coalesce(jsonb_object_agg(event, n), '{}') FROM (
    SELECT event, least(sum(total), 18446744073709551615) AS n FROM (
        SELECT event, total FROM totals WHERE queue = queue_id
        UNION ALL SELECT event, jobs FROM moves WHERE queue = queue_id AND event IS NOT NULL) parts
    GROUP BY event) sums);

-- What a bound limits.
CREATE FUNCTION backlog_of(queue_id bigint) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(sum(jobs), 0) FROM queue_counts WHERE queue = queue_id AND state IN ('ready', 'scheduled'));
END $$;

-- A message that the asking session has in hand does not count, since it cannot come back while that lives. One of
-- another session does: its process may be dead, which shows only after the session's timeout.
CREATE FUNCTION is_finished(queue_id bigint, asker bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM jobs WHERE queue = queue_id AND state IN ('ready', 'scheduled', 'running', 'waiting')
            AND (state = 'running' AND is_in_hand AND holder = asker) IS NOT TRUE);
END $$;

CREATE FUNCTION is_closed(queue_id bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM signals s WHERE s.queue = queue_id AND s.kind IN ('closed', 'closing') AND (s.kind = 'closed' OR (
            SELECT bool_and(is_finished(other.queue, s.session)) FROM signals other
            WHERE (other.session, other.value, other.kind) = (s.session, s.value, 'closing'))));
END $$;

-- The lowest that any session has set.
CREATE FUNCTION bound_of(queue_id bigint) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT min(value) FROM signals WHERE queue = queue_id AND kind = 'bound');
END $$;

CREATE FUNCTION has_signal(queue_id bigint, of_kind signal_kind) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM signals WHERE queue = queue_id AND kind = of_kind);
END $$;

-- Whether the move ends a wait (false) or an attempt (true) that the histograms count. NULL if neither.
CREATE FUNCTION times_a_run(m moves) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE WHEN m.took IS NULL THEN NULL WHEN m.to_state = 'running' THEN false
    WHEN m.from_state = 'running' AND m.event IN ('completed', 'retried', 'failed', 'leases_lost') THEN true END;

-- As a function, since a join would be planned to read all queues.
CREATE FUNCTION queue_exists(queue_id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM queues WHERE id = queue_id);
END $$;

CREATE FUNCTION fold_history(c caller, moved moves[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    minute CONSTANT bigint := 60e9;
    moment CONSTANT bigint := 5e9;
BEGIN
    INSERT INTO latencies AS l
    SELECT m.queue, times_a_run(m), latency_bucket(m.took / m.jobs), sum(m.jobs), sum(m.took)
    FROM unnest(moved) m WHERE times_a_run(m) IS NOT NULL GROUP BY 1, 2, 3 HAVING queue_exists(m.queue)
    ON CONFLICT (queue, is_of_runs, bucket) DO UPDATE SET times = l.times + excluded.times, total = l.total + excluded.total;

    INSERT INTO history AS h
    SELECT series.queue, series.period, m.at - (m.at % series.period + series.period) % series.period,
        coalesce(sum(m.jobs) FILTER (WHERE m.event = 'pushed'), 0),
        coalesce(sum(m.jobs) FILTER (WHERE m.event IN ('popped', 'completed')), 0),
        coalesce(sum(m.jobs) FILTER (WHERE m.event = 'retried'), 0),
        coalesce(sum(m.jobs) FILTER (WHERE m.event = 'failed'), 0),
        coalesce(sum(m.jobs) FILTER (WHERE m.event = 'leases_lost'), 0),
        CASE WHEN series.queue <> 0 THEN backlog_of(series.queue)
            ELSE (SELECT coalesce(sum(jobs), 0) FROM queue_counts WHERE state IN ('ready', 'scheduled')) END,
        coalesce(sum(m.jobs) FILTER (WHERE NOT times_a_run(m)), 0),
        coalesce(sum(m.took) FILTER (WHERE NOT times_a_run(m)), 0),
        coalesce(sum(m.jobs) FILTER (WHERE times_a_run(m)), 0),
        coalesce(sum(m.took) FILTER (WHERE times_a_run(m)), 0)
    FROM unnest(moved) m, LATERAL (VALUES (m.queue, minute), (0, minute), (0, moment)) series (queue, period)
    WHERE m.event IS NOT NULL OR times_a_run(m) IS NOT NULL GROUP BY 1, 2, 3
    ON CONFLICT (queue, period, start) DO UPDATE SET pushed = h.pushed + excluded.pushed, done = h.done + excluded.done,
        retried = h.retried + excluded.retried, failed = h.failed + excluded.failed,
        leases_lost = h.leases_lost + excluded.leases_lost, backlog = excluded.backlog, waits = h.waits + excluded.waits,
        waited = h.waited + excluded.waited, runs = h.runs + excluded.runs, ran = h.ran + excluded.ran;

    DELETE FROM history WHERE period = minute AND start < c.now - 1440 * minute;
    DELETE FROM history WHERE period = moment AND start < c.now - 10 * minute;
END $$;

-- The caller has the lock 'tidy', and has deleted these moves.
CREATE FUNCTION fold(c caller, moved moves[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO counts AS n
    SELECT m.queue, x.state, x.shelf, sum(x.jobs), sum(x.bytes) FROM unnest(moved) m, changes_of(m) x
    WHERE x.shelf IS NOT NULL GROUP BY 1, 2, 3 HAVING queue_exists(m.queue)
    ON CONFLICT (queue, state, shelf) DO UPDATE SET jobs = n.jobs + excluded.jobs, bytes = n.bytes + excluded.bytes;

    INSERT INTO member_counts AS n
    SELECT m.batch, x.state, sum(x.jobs), sum(x.gone) FROM unnest(moved) m, changes_of(m) x WHERE m.batch IS NOT NULL
    GROUP BY 1, 2 HAVING EXISTS (SELECT FROM batches WHERE id = m.batch FOR KEY SHARE)
    ON CONFLICT (batch, state) DO UPDATE SET jobs = n.jobs + excluded.jobs, gone = n.gone + excluded.gone;

    INSERT INTO backlogs AS n
    SELECT m.queue, m.group_name, sum(backlog_change(m)) FROM unnest(moved) m WHERE m.group_name IS NOT NULL
    GROUP BY 1, 2 HAVING queue_exists(m.queue)
    ON CONFLICT (queue, name) DO UPDATE SET jobs = n.jobs + excluded.jobs;
    IF FOUND THEN
        DELETE FROM backlogs WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM backlogs WHERE (queue, name, jobs) = (changed.queue, changed.group_name, 0))
            FROM (SELECT DISTINCT m.queue, m.group_name FROM unnest(moved) m WHERE m.group_name IS NOT NULL) changed));
    END IF;

    INSERT INTO totals AS t
    SELECT m.queue, m.event, sum(m.jobs) FROM unnest(moved) m WHERE m.event IS NOT NULL
    GROUP BY 1, 2 HAVING queue_exists(m.queue)
    ON CONFLICT (queue, event) DO UPDATE SET total = t.total + excluded.total;

    PERFORM fold_history(c, moved);

    IF EXISTS (SELECT FROM sessions WHERE wants_events) THEN
        INSERT INTO inbox
        SELECT s.id, m.serial, jsonb_build_object(
            'kind', array_position(enum_range(m.event), m.event) - 1, 'queue', q.name, 'id', m.job, 'at', m.at,
            'attempt', coalesce(m.attempt, 0), 'duration', CASE WHEN m.took IS NOT NULL THEN as_duration(m.took) END, 'error', m.reason)
        FROM unnest(moved) m JOIN queues q ON q.id = m.queue, sessions s WHERE s.wants_events AND m.event IS NOT NULL AND m.job IS NOT NULL;
    END IF;
END $$;
