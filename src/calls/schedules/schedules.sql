-- Clients work the slots out. Each change names the revision that it starts from, so a slot fires once
-- however many machines see it come.

CREATE FUNCTION without_payload(s schedules) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'queue', s.queue, 'revision', s.revision, 'entry', s.entry, 'next_slot', s.next_slot, 'last_job', s.last_job,
    'shape', s.shape);

CREATE FUNCTION schedule_list(c caller, queue_id bigint) RETURNS jsonb[] LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(queue_id);
    RETURN ARRAY(SELECT without_payload(s) FROM schedules s WHERE queue = queue_id ORDER BY name);
END $$;

CREATE FUNCTION schedule_named(c caller, queue_id bigint, its_name bytea) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(queue_id);
    RETURN (SELECT jsonb_build_array(without_payload(s), s.payload, q.version) FROM schedules s JOIN queues q ON q.id = s.queue
        WHERE (s.queue, s.name) = (queue_id, its_name));
END $$;

-- The time, some schedules that are due, and the next slot after those. One that was due before `since` waits for a
-- session that takes from its queue, so that a program can first edit it, and looking into a store fires nothing.
CREATE FUNCTION due_schedules(c caller, since bigint, taken_from bigint[], passed_over bigint[])
RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_build_array(c.now, ARRAY(
        SELECT without_payload(s) FROM schedules s
        WHERE next_slot <= c.now AND next_slot < 9223372036854775807 AND (next_slot > since OR queue = ANY (taken_from))
            AND revision <> ALL (passed_over) AND NOT is_closed(queue)
        ORDER BY next_slot LIMIT 256
    ), (SELECT min(next_slot) FROM schedules WHERE next_slot > c.now));
END $$;

-- `old_revision` is NULL for a new one. Returns NULL if that or the queue's version is out of date.
CREATE FUNCTION store_schedule(
    c caller, queue_id bigint, known_version bigint, its_name bytea, old_revision bigint, new_entry bytea,
    new_next_slot bigint, new_last_job bigint, new_push jsonb, new_payload bytea
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF (require_queue(queue_id)).version <> known_version THEN
        RETURN NULL;
    END IF;
    IF old_revision IS NULL THEN
        INSERT INTO schedules VALUES (
            queue_id, its_name, nextval('serials'), new_entry, new_next_slot, new_last_job, (new_push->>'shape')::integer,
            new_push, new_payload)
        ON CONFLICT DO NOTHING;
    ELSE
        UPDATE schedules SET revision = nextval('serials'), entry = new_entry, next_slot = new_next_slot, last_job = new_last_job,
            shape = (new_push->>'shape')::integer, push = new_push, payload = new_payload
        WHERE (queue, name, revision) = (queue_id, its_name, old_revision);
    END IF;
    RETURN FOUND;
END $$;

CREATE FUNCTION remove_schedule(c caller, queue_id bigint, its_name bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(queue_id);
    DELETE FROM schedules WHERE (queue, name) = (queue_id, its_name);
    RETURN FOUND;
END $$;

-- Returns the last job.
CREATE FUNCTION push_for(c caller, s schedules, how_many bigint, new_next_slot bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enable_groups(s.queue) WHERE how_many > 0 AND s.push->>'group_name' IS NOT NULL;
    FOR n IN 1..how_many LOOP
        s.last_job := add_job(c, nextval('ids'), jsonb_populate_record(NULL::push, s.push), s.payload);
    END LOOP;
    UPDATE schedules SET revision = nextval('serials'), last_job = s.last_job, next_slot = new_next_slot
    WHERE (queue, name) = (s.queue, s.name);
    RETURN s.last_job;
END $$;

CREATE FUNCTION fire_schedule(
    c caller, queue_id bigint, its_name bytea, old_revision bigint, how_many bigint, skips boolean, new_next_slot bigint
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s schedules;
BEGIN
    SELECT * INTO s FROM schedules WHERE (queue, name, revision) = (queue_id, its_name, old_revision) FOR UPDATE;
    IF FOUND AND NOT is_closed(queue_id) THEN
        PERFORM push_for(c, s, least(how_many, CASE
            WHEN skips THEN (NOT EXISTS (SELECT FROM jobs WHERE id = s.last_job AND shelf = 'none'))::integer
            -- A payload can be large, so one catch-up is capped.
            ELSE 1 + (256 << 20) / (length(s.payload) + 512) END), new_next_slot);
    END IF;
END $$;

CREATE FUNCTION run_schedule(c caller, queue_id bigint, its_name bytea) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    q queues := require_queue(queue_id);
    s schedules;
BEGIN
    SELECT * INTO s FROM schedules WHERE (queue, name) = (queue_id, its_name) FOR UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    PERFORM check_is_open(q);
    RETURN push_for(c, s, 1, s.next_slot);
END $$;
