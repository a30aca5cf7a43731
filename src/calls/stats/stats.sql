-- Reading counts and statistics.

CREATE FUNCTION status(c caller, queue_id bigint) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_build_object(
        'is_paused', (require_queue(queue_id)).settings->'paused', 'counts', counts_of(queue_id),
        'bound', bound_of(queue_id), 'is_closed', is_closed(queue_id));
END $$;

-- Since when the job that would be taken next has been ready or due.
CREATE FUNCTION next_ready_since(c caller, q queues) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT j.updated FROM (
            (SELECT name, floor, turn FROM groups g WHERE queue = q.id AND NOT is_parked AND floor IS NOT NULL
                AND group_may_start(c, q, g) ORDER BY floor, turn LIMIT 16)
            UNION ALL (SELECT name, floor, turn FROM groups g WHERE queue = q.id AND is_parked AND wakes_at <= c.tick
                AND group_may_start(c, q, g) ORDER BY wakes_at LIMIT 16)
            ORDER BY floor, turn) in_turn, first_in_group(q.id, in_turn.name) j WHERE j.id IS NOT NULL LIMIT 1),
        (SELECT updated FROM jobs WHERE (queue, state) = (q.id, 'ready') ORDER BY lane, rank, id LIMIT 1),
        (SELECT min(rank) FROM jobs WHERE (queue, state, lane) = (q.id, 'scheduled', 0) AND rank <= c.now));
END $$;

-- Of one queue, or with NULL of all. Each comes after its name, which JSON may not be able to hold.
CREATE FUNCTION stats(c caller, queue_id bigint) RETURNS jsonb[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT jsonb_build_array(q.name, jsonb_build_object(
            'name', '', 'codec', q.settings->'codec', 'paused', q.settings->'paused', 'counts', counts_of(q.id),
            'totals', totals_of(q.id), 'next_waited', as_duration(c.now::numeric - next_ready_since(c, q)),
            'oldest_running', as_duration(c.now::numeric - (SELECT min(updated) FROM jobs WHERE queue = q.id AND lease IS NOT NULL)),
            'schedules', (SELECT count(*) FROM schedules WHERE queue = q.id), 'bytes', bytes_of(q.id),
            'held_up_by', (SELECT min(f.id) FROM failed_in_place(q.id) f WHERE is_ordered(q.id, f.group_name))))
        FROM queues q WHERE id BETWEEN coalesce(queue_id, 0) AND coalesce(queue_id, 1::bigint << 32));
END $$;

CREATE FUNCTION samples(c caller, queue_id bigint, of_period jsonb, how_long jsonb) RETURNS jsonb[] LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(queue_id) WHERE queue_id <> 0;
    RETURN ARRAY(
        SELECT to_jsonb(h) || jsonb_build_object(
            'waiting', jsonb_build_object('count', waits, 'total', as_duration(waited)),
            'running', jsonb_build_object('count', runs, 'total', as_duration(ran)))
        FROM history h WHERE queue = queue_id AND period = nanos(of_period)::bigint
            AND start > c.now - nanos(how_long)::bigint AND start <= c.now
        ORDER BY start);
END $$;

CREATE FUNCTION histogram(queue_id bigint, of_runs boolean) RETURNS jsonb LANGUAGE sql STABLE
RETURN (SELECT jsonb_build_object(
    'counts', jsonb_agg(coalesce(l.times, 0) ORDER BY i), 'total', as_duration(coalesce(sum(l.total), 0)))
    FROM generate_series(0, 30) i LEFT JOIN latencies l ON (l.queue, l.is_of_runs, l.bucket) = (queue_id, of_runs, i));

CREATE FUNCTION latency(c caller, queue_id bigint) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(queue_id);
    RETURN jsonb_build_object('waiting', histogram(queue_id, false), 'running', histogram(queue_id, true));
END $$;
