-- Sessions: their heartbeats, their signals, and what becomes of their jobs when they end.

-- Returns whether the session was still there, and the time.
CREATE FUNCTION heartbeat(c caller) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM commit_lazily();
    UPDATE sessions SET heard_at = clock_timestamp(), missed_at = NULL WHERE id = c.session;
    RETURN jsonb_build_array(FOUND, c.now);
END $$;

CREATE FUNCTION server_time(c caller) RETURNS bigint LANGUAGE sql RETURN c.now;

-- The same under any address. A restored dump is another store, and has other object ids.
CREATE FUNCTION canonical_name(c caller) RETURNS text LANGUAGE sql RETURN (SELECT id || ' ' || tableoid FROM store);

CREATE FUNCTION set_signal(c caller, queue_id bigint, of_kind text, its_value bigint, is_on boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sessions WHERE id = c.session FOR KEY SHARE;
    IF NOT FOUND THEN
        PERFORM refuse('session_ended');
    END IF;
    DELETE FROM signals WHERE (queue, kind, session) = (queue_id, of_kind::signal_kind, c.session)
        AND (kind <> 'closing' OR value = its_value);
    INSERT INTO signals SELECT queue_id, of_kind::signal_kind, c.session, its_value WHERE is_on ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION set_signals(c caller, list jsonb, is_on boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_signal(c, queue, kind, value, is_on) FROM jsonb_to_recordset(list) s (queue bigint, kind text, value bigint);
END $$;

-- Starts the session, or starts it again, with all that it has to say.
CREATE FUNCTION join_store(c caller, its_name bytea, its_timeout jsonb, listens boolean, its_signals jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sessions VALUES (c.session, its_name, clock_timestamp(), make_interval(secs => nanos(its_timeout) / 1e9), listens)
    ON CONFLICT (id) DO UPDATE SET heard_at = excluded.heard_at, missed_at = NULL, wants_events = listens;
    DELETE FROM signals WHERE session = c.session;
    PERFORM set_signals(c, its_signals, true);
END $$;

-- Releases the session's jobs. With a lease's number, only those that it took with that request.
CREATE FUNCTION release_jobs(c caller, the_lease bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    held record;
BEGIN
    FOR held IN SELECT j, q FROM jobs j JOIN queues q ON q.id = j.queue
        WHERE j.lease IS NOT NULL AND j.holder = c.session AND (j.lease = the_lease) IS NOT FALSE FOR UPDATE OF j
    LOOP
        -- A job that outlasts its lease on every run would otherwise never use up its attempts. Nor would a message
        -- that its consumer panics on.
        PERFORM settle_job(c, held.q, held.j, CASE WHEN (held.j).expiry <= c.tick THEN 'lapse'
            WHEN (held.j).is_in_hand AND the_lease IS NULL THEN 'crash' ELSE 'release' END);
    END LOOP;
END $$;

-- For a request whose answer the client never got. If it was a take, nobody is working its jobs.
CREATE FUNCTION give_up(c caller, of_slot bigint, the_request bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    c.slot := of_slot;
    c.request := the_request;
    PERFORM recall(c);
    PERFORM release_jobs(c, the_request);
END $$;

CREATE FUNCTION leave_store(c caller) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM release_jobs(c, NULL);
    DELETE FROM sessions WHERE id = c.session;
    DELETE FROM inbox WHERE session = c.session;
    DELETE FROM receipts WHERE session = c.session;
END $$;

-- Ends the sessions that have fallen silent. A job with a lease of its own keeps that. Returns whether it changed anything.
CREATE FUNCTION reap_sessions(c caller) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    held record;
    has_reaped boolean;
BEGIN
    IF NOT pg_try_advisory_xact_lock(lock_key('reap')) THEN
        RETURN false;
    END IF;
    PERFORM commit_lazily();
    -- In two steps, so that after an outage which silenced all, the first one back leaves the others time to follow.
    UPDATE sessions SET missed_at = clock_timestamp()
    WHERE missed_at IS NULL AND id <> c.session AND heard_at + timeout / 2 < clock_timestamp();
    DELETE FROM sessions WHERE missed_at IS NOT NULL AND id <> c.session
        AND greatest(missed_at, pg_postmaster_start_time()) + timeout / 2 < clock_timestamp();
    has_reaped := FOUND;
    IF has_reaped THEN
        DELETE FROM inbox WHERE NOT EXISTS (SELECT FROM sessions WHERE id = session);
        -- A frozen client may still come back to ask.
        DELETE FROM receipts WHERE written_at < now() - interval '7 days' AND NOT EXISTS (SELECT FROM sessions WHERE id = session);
    END IF;
    FOR held IN SELECT j, q FROM jobs j JOIN queues q ON q.id = j.queue
        WHERE j.lease IS NOT NULL AND j.expiry IS NULL AND NOT EXISTS (SELECT FROM sessions WHERE id = j.holder)
        FOR UPDATE OF j SKIP LOCKED
    LOOP
        PERFORM settle_job(c, held.q, held.j, 'crash');
        has_reaped := true;
    END LOOP;
    RETURN has_reaped;
END $$;

CREATE FUNCTION collect_events(c caller) RETURNS jsonb[] LANGUAGE plpgsql AS $$
DECLARE
    events jsonb[];
BEGIN
    PERFORM commit_lazily();
    WITH collected AS (
        DELETE FROM inbox WHERE ctid = ANY (ARRAY(SELECT ctid FROM inbox WHERE session = c.session ORDER BY serial LIMIT 4096))
        RETURNING serial, event)
    SELECT coalesce(array_agg(event ORDER BY serial), '{}') INTO events FROM collected;
    RETURN events;
END $$;

-- NOTIFY takes a lock on the whole server as it commits, so it is a small call of its own, and a rare one.
CREATE FUNCTION announce(c caller, channel text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM commit_lazily(), pg_notify(channel, c.session::text);
END $$;
