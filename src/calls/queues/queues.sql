-- Making, changing, migrating and deleting queues. A client changes a definition by reading it, and storing
-- the new one unless the version has moved on.

CREATE FUNCTION queue_named(c caller, queue_name bytea) RETURNS bigint LANGUAGE sql
RETURN (SELECT id FROM queues WHERE name = queue_name);

CREATE FUNCTION queue_list(c caller) RETURNS jsonb[] LANGUAGE sql
RETURN ARRAY(SELECT jsonb_build_array(id, name, settings->'codec', settings->'compression') FROM queues ORDER BY name);

-- Its version and body, or NULL if the client has that version.
CREATE FUNCTION definition(c caller, queue_id bigint, known_version bigint) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(queue_id);
    RETURN (SELECT jsonb_build_array(q.version, d.body) FROM queues q JOIN definitions d ON d.queue = q.id
        WHERE q.id = queue_id AND q.version <> known_version);
END $$;

CREATE FUNCTION redefine(c caller, queue_id bigint, old_version bigint, new_settings jsonb, new_body bytea)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    q queues := (SELECT queues FROM queues WHERE id = queue_id);
BEGIN
    IF q.settings->'group_limits' <> new_settings->'group_limits' THEN
        PERFORM lock_for('take', queue_id);
        PERFORM admit_arrivals(queue_id) WHERE q.has_groups;
        UPDATE groups g SET floor = -9223372036854775808 WHERE queue = queue_id AND is_spent(q, g);
        UPDATE groups g SET last_start = NULL WHERE queue = queue_id AND last_start IS NOT NULL AND is_idle(c, q, g);
        UPDATE groups SET is_parked = false WHERE queue = queue_id AND is_parked;
        UPDATE groups SET cools_until = NULL
        WHERE queue = queue_id AND cools_until IS NOT NULL AND NOT (new_settings->'group_limits' || coalesce(limits, '{}')) ? 'cool_down';
    END IF;
    UPDATE queues SET version = old_version + 1, settings = new_settings,
        -- A new interval counts from the last start only if that is still holding the queue back.
        last_start = CASE WHEN next_start(queues) > c.tick THEN last_start END
    WHERE id = queue_id AND version = old_version;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM enable_groups(queue_id) WHERE jsonb_strip_nulls(new_settings->'group_limits') <> '{}';
    INSERT INTO definitions VALUES (queue_id, new_body) ON CONFLICT (queue) DO UPDATE SET body = new_body;
    -- So that `tidy` applies its retention.
    INSERT INTO moves (queue) VALUES (queue_id);
    RETURN true;
END $$;

-- NULL if there is one of that name.
CREATE FUNCTION make_queue(c caller, queue_name bytea, new_settings jsonb, new_body bytea) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    queue_id bigint;
    numbers CONSTANT regclass := pg_get_serial_sequence('queues', 'id');
BEGIN
    -- Numbers follow the clock, in seconds since 2024. So a server that was set back to a backup gives no new queue
    -- a number that a running client still knows another by.
    PERFORM lock_for('queues');
    PERFORM setval(numbers, greatest(nextval(numbers), least(extract(epoch FROM now())::bigint - 1704067200, 1::bigint << 31)), false);
    INSERT INTO queues (name, settings) VALUES (queue_name, new_settings) ON CONFLICT DO NOTHING RETURNING id INTO queue_id;
    PERFORM redefine(c, queue_id, 1, new_settings, new_body);
    RETURN queue_id;
END $$;

-- The caller is alone, so no push is under way. `clear_dropped_queues` removes its jobs.
CREATE FUNCTION delete_queue(c caller, queue_name bytea) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    queue_id bigint;
BEGIN
    DELETE FROM queues WHERE name = queue_name RETURNING id INTO queue_id;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO dropped_queues VALUES (queue_id);
    DELETE FROM signals WHERE queue = queue_id;
    RETURN true;
END $$;

-- Does a slice, and returns whether that was all.
CREATE FUNCTION clear_dropped_queues(c caller) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    queue_id bigint := (SELECT min(id) FROM dropped_queues);
    j jobs;
BEGIN
    IF queue_id IS NULL THEN
        RETURN true;
    END IF;
    PERFORM commit_lazily(), lock_for('flows');
    FOR j IN SELECT * FROM jobs WHERE queue = queue_id LIMIT 1024 FOR UPDATE LOOP
        PERFORM discard(c, j, 'cancelled');
    END LOOP;
    IF NOT FOUND THEN
        DELETE FROM keys WHERE ctid = ANY (ARRAY(SELECT ctid FROM keys WHERE queue = queue_id LIMIT 16384));
    END IF;
    IF NOT FOUND THEN
        DELETE FROM arrivals WHERE queue = queue_id;
        DELETE FROM history WHERE queue = queue_id;
        DELETE FROM dropped_queues WHERE id = queue_id;
    END IF;
    RETURN false;
END $$;

-- The caller is alone, so that no push with a shape of before can commit after this.
CREATE FUNCTION begin_migration(c caller, queue_id bigint, old_version bigint, new_settings jsonb, new_body bytea)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM refuse('migrating', jsonb_build_object('queue', (require_queue(queue_id)).name))
    WHERE has_signal(queue_id, 'migrating');
    IF NOT redefine(c, queue_id, old_version, new_settings, new_body) THEN
        RETURN false;
    END IF;
    PERFORM set_signal(c, queue_id, 'migrating', 0, true);
    RETURN true;
END $$;

-- By id, so that a job is met wherever it moves.
CREATE FUNCTION jobs_after(c caller, queue_id bigint, after_id bigint) RETURNS SETOF shown_job LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(queue_id);
    RETURN QUERY SELECT * FROM shown_page(ARRAY(
        SELECT j FROM jobs j WHERE id > after_id AND queue + 0 = queue_id ORDER BY id LIMIT 512));
END $$;

-- Says for each whether it was stored. One whose job has changed or gone is passed over. NULL for an old version.
CREATE FUNCTION replace_payloads(c caller, queue_id bigint, known_version bigint, replacements jsonb, payloads bytea[])
RETURNS boolean[] LANGUAGE plpgsql AS $$
DECLARE
    r record;
    was jobs;
    j jobs;
    stored boolean[] := '{}';
BEGIN
    IF (require_queue(queue_id)).version <> known_version THEN
        RETURN NULL;
    END IF;
    FOR r IN SELECT * FROM ROWS FROM (
        jsonb_to_recordset(replacements) AS (id bigint, old_shape integer, created bigint, shape integer, result_shape integer, is_compressed boolean),
        unnest(payloads)
    ) x (id, old_shape, created, shape, result_shape, is_compressed, payload) LOOP
        SELECT * INTO was FROM jobs
        WHERE id = r.id AND shape = r.old_shape AND created = r.created AND (result_shape IS NULL) = (r.result_shape IS NULL) FOR UPDATE;
        stored := stored || FOUND;
        CONTINUE WHEN NOT FOUND;
        j := was;
        j.shape := r.shape;
        j.result_shape := r.result_shape;
        j.is_compressed := nullif(r.is_compressed, false);
        UPDATE bodies SET payload = r.payload WHERE job = r.id RETURNING length(payload) + coalesce(length(result), 0) INTO j.bytes;
        PERFORM place(c, was, j);
    END LOOP;
    RETURN stored;
END $$;
