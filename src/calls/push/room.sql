-- A queue's bound and its `max_bytes`: waiting for room, refusing, and dropping. A cap is JSON, as `Cap` in `room.rs` is.

-- With their records, as `RECORD_BYTES` has it.
CREATE FUNCTION stored_bytes(jobs numeric, payload_bytes numeric) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN coalesce(payload_bytes + 40 * jobs, 0);

-- What `max_bytes` limits.
CREATE FUNCTION bytes_of(queue_id bigint) RETURNS numeric LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT stored_bytes(sum(jobs), sum(bytes)) FROM queue_counts WHERE queue = queue_id AND state IN ('ready', 'scheduled'));
END $$;

CREATE FUNCTION is_capped(q queues) RETURNS boolean LANGUAGE sql STABLE RETURN q.settings ? 'max_bytes' OR bound_of(q.id) IS NOT NULL;

CREATE FUNCTION when_full(q queues) RETURNS text LANGUAGE sql IMMUTABLE RETURN coalesce(q.settings->>'when_full', 'wait');

-- One that is less than so many jobs and bytes, so that waiting would never help.
CREATE FUNCTION cap_below(q queues, jobs bigint, bytes numeric) RETURNS jsonb LANGUAGE sql STABLE
RETURN CASE WHEN jobs > bound_of(q.id) THEN jsonb_build_object('jobs', bound_of(q.id))
    WHEN bytes > (q.settings->'max_bytes')::numeric THEN jsonb_build_object('bytes', q.settings->'max_bytes') END;

-- What keeps it from taking them now, while `in_line` jobs of other pushers come first. The line does not add up its bytes,
-- so under `max_bytes` nobody passes it.
CREATE FUNCTION cap_in_the_way(q queues, jobs bigint, bytes numeric, in_line numeric) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    bound CONSTANT bigint := bound_of(q.id);
BEGIN
    IF jobs > 0 AND bound IS NOT NULL THEN
        IF backlog_of(q.id) + in_line + jobs > bound THEN
            RETURN jsonb_build_object('jobs', bound);
        END IF;
    END IF;
    IF bytes > 0 AND q.settings ? 'max_bytes' THEN
        IF in_line > 0 OR bytes_of(q.id) + bytes > (q.settings->'max_bytes')::numeric THEN
            RETURN jsonb_build_object('bytes', q.settings->'max_bytes');
        END IF;
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION is_full(q queues) RETURNS boolean LANGUAGE sql STABLE
RETURN cap_in_the_way(q, 1, stored_bytes(1, 0), 0) IS NOT NULL;

-- What an update with a payload of that length adds to the bytes of its queue, as `Shares::add_update` has it.
CREATE FUNCTION growth_of(queue_id bigint, holder_id bigint, new_length bigint) RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN stored_bytes(1, new_length) > ((require_queue(queue_id)).settings->'max_bytes')::numeric THEN stored_bytes(1, new_length)
        ELSE greatest(new_length - (SELECT bytes FROM jobs WHERE id = holder_id AND state IN ('ready', 'scheduled')), 0) END;
END $$;

-- What a commit adds to one queue. A job that waits for others takes no room until they are done.
CREATE FUNCTION share_of(c caller, queue_id bigint, pushes push[], payloads bytea[], OUT jobs bigint, OUT bytes numeric)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT count(*) FILTER (WHERE is_new), stored_bytes(count(*) FILTER (WHERE is_new), sum(CASE
        WHEN is_new THEN greatest(first_length, update_length)
        WHEN holder IS NOT NULL AND update_length IS NOT NULL THEN growth_of(queue_id, holder, update_length) END)) INTO jobs, bytes
    FROM (
        SELECT holder, holder IS NULL AND NOT (array_agg(has_prerequisites(p) ORDER BY n))[1] AS is_new,
            (array_agg(length ORDER BY n))[1] AS first_length,
            max(length) FILTER (WHERE (p).on_duplicate IS NOT NULL AND NOT is_less_urgent(p, holder)) AS update_length
        FROM (SELECT unnest(pushes) AS p, length(unnest(payloads)), generate_series(1, cardinality(pushes)) AS n) given,
            LATERAL (SELECT CASE WHEN (p).key IS NOT NULL THEN key_holder(c, queue_id, (p).key) END AS holder OFFSET 0) known
        WHERE (p).queue = queue_id GROUP BY (p).key, CASE WHEN (p).key IS NULL THEN n END, holder) by_key;
END $$;

-- The room that the pushers of other sessions have been waiting for since before this ticket. One that is silent loses its turn.
CREATE FUNCTION room_awaited_elsewhere(c caller, queue_id bigint, before_ticket bigint) RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(sum(jobs), 0) FROM line l WHERE queue = queue_id AND session <> c.session
        AND (ticket < before_ticket) IS NOT FALSE
        AND (SELECT heard_at > clock_timestamp() - interval '3 s' FROM sessions WHERE id = l.session));
END $$;

-- `reserved` is the room that the caller must leave to pushers before it in its own session.
CREATE FUNCTION check_room(c caller, q queues, jobs bigint, bytes numeric, reserved numeric) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    about CONSTANT jsonb := jsonb_build_object('id', q.id, 'queue', q.name, 'jobs', jobs, 'bytes', bytes);
    cap jsonb := cap_below(q, jobs, bytes);
    own_ticket bigint;
BEGIN
    PERFORM refuse('never_fits', about || jsonb_build_object('cap', cap)) WHERE cap IS NOT NULL;
    DELETE FROM line WHERE (queue, session) = (q.id, c.session) AND reserved = 0 RETURNING ticket INTO own_ticket;
    IF when_full(q) <> 'drop_oldest' THEN
        cap := cap_in_the_way(q, jobs, bytes, reserved + room_awaited_elsewhere(c, q.id, own_ticket));
        PERFORM refuse('full', about || jsonb_build_object('cap', cap, 'is_awaited', when_full(q) = 'wait')) WHERE cap IS NOT NULL;
    END IF;
END $$;

-- Stands in line for room. Returns whether the push is worth another try.
CREATE FUNCTION await_room(c caller, queue_id bigint, wanted bigint, bytes bigint, is_for_a_push boolean, its_ticket bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    q queues := require_queue(queue_id);
BEGIN
    PERFORM commit_lazily();
    IF NOT is_capped(q) OR when_full(q) = 'drop_oldest' OR cap_below(q, wanted, bytes) IS NOT NULL OR is_closed(queue_id)
        OR is_for_a_push AND when_full(q) = 'refuse' THEN
        RETURN true;
    END IF;
    INSERT INTO line SELECT queue_id, id, its_ticket, wanted FROM sessions WHERE id = c.session
        AND NOT EXISTS (SELECT FROM line WHERE (queue, session, ticket) = (queue_id, c.session, its_ticket)) FOR KEY SHARE
    ON CONFLICT (queue, session) DO UPDATE SET ticket = its_ticket, jobs = wanted;
    RETURN cap_in_the_way(q, wanted, bytes, room_awaited_elsewhere(c, queue_id, its_ticket)) IS NULL;
END $$;

-- Takes this session out of line, but for these tickets.
CREATE FUNCTION leave_line(c caller, staying bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM commit_lazily();
    DELETE FROM line WHERE session = c.session AND ticket <> ALL (staying);
END $$;

-- The oldest of the jobs with the highest scores. It reads all scheduled jobs, and with groups all ready ones too.
CREATE FUNCTION next_to_drop(q queues, most bigint) RETURNS bigint[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    top CONSTANT bigint := (SELECT max(rank) FROM jobs WHERE (queue, state, lane) = (q.id, 'ready', 0) AND NOT q.has_groups);
BEGIN
    RETURN ARRAY(SELECT id FROM (
        (SELECT id, score FROM jobs WHERE (queue, state, lane) = (q.id, 'ready', 0) AND rank >= top ORDER BY rank, id LIMIT most)
        UNION ALL SELECT id, score FROM jobs WHERE q.has_groups AND (queue, state) = (q.id, 'ready')
        UNION ALL SELECT id, score FROM jobs WHERE (queue, state) = (q.id, 'scheduled') AND (score >= top) IS NOT FALSE) unstarted
        ORDER BY score DESC, id LIMIT most);
END $$;

-- Drops jobs until there is room for so many more. Returns whether it had to.
CREATE FUNCTION drop_for(c caller, q queues, wanted bigint, wanted_bytes numeric) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    excess bigint;
    excess_bytes numeric;
    job_id bigint;
    job_ids bigint[];
    j jobs;
    has_dropped boolean := false;
BEGIN
    WHILE when_full(q) = 'drop_oldest' AND cap_below(q, wanted, wanted_bytes) IS NULL LOOP
        excess := CASE WHEN bound_of(q.id) IS NULL THEN 0 ELSE backlog_of(q.id) + wanted - bound_of(q.id) END;
        excess_bytes := CASE WHEN q.settings ? 'max_bytes' THEN bytes_of(q.id) + wanted_bytes - (q.settings->'max_bytes')::numeric ELSE 0 END;
        EXIT WHEN excess <= 0 AND excess_bytes <= 0;
        job_ids := next_to_drop(q, greatest(excess, wanted, 16));
        EXIT WHEN job_ids = '{}';
        FOREACH job_id IN ARRAY job_ids LOOP
            SELECT * INTO j FROM jobs WHERE id = job_id AND state IN ('ready', 'scheduled') FOR UPDATE;
            -- A taker has made room meanwhile.
            EXIT WHEN NOT FOUND;
            PERFORM discard(c, j, 'cancelled', 'dropped');
            has_dropped := true;
            excess := excess - 1;
            excess_bytes := excess_bytes - stored_bytes(1, j.bytes);
            EXIT WHEN excess <= 0 AND excess_bytes <= 0;
        END LOOP;
    END LOOP;
    RETURN has_dropped;
END $$;
