-- What every call goes through, and small helpers.

-- The first argument of every call. `now` is the wall clock, and `tick` the one for leases and intervals.
CREATE TYPE caller AS (session bigint, slot bigint, request bigint, now bigint, tick bigint, is_manual boolean);

CREATE FUNCTION lock_key(purpose text, queue bigint DEFAULT 0) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hashtextextended(purpose, ('store'::regclass::oid::bigint << 32) | queue);

-- Until the call ends. One that needs several takes 'store', 'tidy' or 'flows', and then those of queues by their id.
CREATE FUNCTION lock_for(purpose text, queue bigint DEFAULT 0) RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(lock_key(purpose, queue));

-- Undoes the call. The client turns this into one of its errors.
CREATE FUNCTION refuse(kind text, about jsonb DEFAULT '{}') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = 'SQ001', MESSAGE = kind, DETAIL = (about || jsonb_build_object('kind', kind))::text;
END $$;

-- Differs for a store that was dropped and made again, or restored from a dump.
CREATE FUNCTION identity_of(id uuid, table_id oid) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN uuid_hash_extended(id, table_id::bigint);

-- `settings` are given by a client behind a pooler. Times are NULL but for a test's clock.
CREATE FUNCTION open_call(
    settings text[], access text, client_version bigint, store_identity bigint, session bigint, slot bigint, request bigint,
    manual_now bigint, manual_tick bigint
) RETURNS caller LANGUAGE plpgsql AS $$
DECLARE
    server_now bigint;
BEGIN
    -- They last for this transaction, and so reach none of the pooler's other clients.
    IF settings IS NOT NULL THEN
        PERFORM set_config(split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1), true) FROM unnest(settings) setting;
    END IF;
    PERFORM FROM store WHERE oldest_client <= client_version AND identity_of(id, tableoid) = store_identity;
    IF NOT FOUND THEN
        PERFORM refuse('too_old', jsonb_build_object('oldest', oldest_client, 'client', client_version)) FROM store
        WHERE identity_of(id, tableoid) = store_identity;
        PERFORM refuse('store_gone');
    END IF;
    IF access <> 'read' AND (access = 'alone' OR current_setting('transaction_isolation') <> 'read committed'
        OR current_setting('synchronous_commit') = 'off' OR NOT pg_try_advisory_xact_lock_shared(lock_key('store'))) THEN
        PERFORM begin_write(access = 'alone');
    END IF;
    server_now := extract(epoch FROM clock_timestamp()) * 1000000000;
    RETURN (session, slot, request, coalesce(manual_now, server_now), coalesce(manual_tick, server_now), manual_now IS NOT NULL);
END $$;

-- For after a wait for a lock.
CREATE FUNCTION with_time_now(c caller) RETURNS caller LANGUAGE plpgsql AS $$
BEGIN
    IF NOT c.is_manual THEN
        c.now := extract(epoch FROM clock_timestamp()) * 1000000000;
        c.tick := c.now;
    END IF;
    RETURN c;
END $$;

-- The part that most writes can skip.
CREATE FUNCTION begin_write(is_alone boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        PERFORM refuse('isolation');
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'local', true);
    END IF;
    IF NOT pg_try_advisory_xact_lock_shared(lock_key('import')) THEN
        PERFORM refuse('importing');
    ELSIF is_alone THEN
        PERFORM lock_for('store');
    ELSE
        PERFORM pg_advisory_xact_lock_shared(lock_key('store'));
    END IF;
END $$;

-- For work that would only be done again if a crash of the server undid it.
CREATE FUNCTION commit_lazily() RETURNS text LANGUAGE sql RETURN set_config('synchronous_commit', 'off', true);

-- Commits the answer with the write, for a client that loses its connection before it hears.
CREATE FUNCTION keep_answer(of_session bigint, of_slot bigint, to_request bigint, the_answer jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
        INSERT INTO receipts AS r VALUES (of_session, of_slot, to_request, coalesce(the_answer, 'null'), now())
        ON CONFLICT (session, slot) DO UPDATE SET request = to_request, answer = excluded.answer, written_at = now()
        WHERE r.request < to_request;
        IF NOT FOUND THEN
            RAISE EXCEPTION 'the client has given this request up';
        END IF;
    END IF;
    RETURN coalesce(the_answer, 'null');
END $$;

-- The answer to the caller's request, or NULL if that has not committed. It then never will.
CREATE FUNCTION recall(c caller) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO receipts AS r VALUES (c.session, c.slot, c.request, NULL, now())
    ON CONFLICT (session, slot) DO UPDATE SET request = c.request, answer = NULL, written_at = now()
    WHERE r.request < c.request;
    RETURN (SELECT answer FROM receipts WHERE (session, slot, request) = (c.session, c.slot, c.request));
END $$;

CREATE FUNCTION nanos(duration jsonb) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN (duration->>'secs')::numeric * 1000000000 + (duration->>'nanos')::numeric;

CREATE FUNCTION as_duration(nanos numeric) RETURNS jsonb LANGUAGE sql STABLE STRICT
RETURN jsonb_build_object('secs', div(greatest(nanos, 0), 1000000000), 'nanos', mod(greatest(nanos, 0), 1000000000));

-- It saturates, as a `Timestamp` does.
CREATE FUNCTION plus(moment bigint, nanos numeric) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN numeric_smaller(moment + nanos, 9223372036854775807);

CREATE FUNCTION span(earlier bigint, later bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN least(greatest(later::numeric - earlier, 0), 9223372036854775807);

-- As in `Histogram`.
CREATE FUNCTION latency_bucket(nanos bigint) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN width_bucket(nanos, '{125001,250001,500001,1000001,2000001,4000001,8000001,16000001,32000001,64000001,
    128000001,256000001,512000001,1024000001,2048000001,4096000001,8192000001,16384000001,32768000001,65536000001,
    131072000001,262144000001,524288000001,1048576000001,2097152000001,4194304000001,8388608000001,16777216000001,33554432000001,67108864000001}'::bigint[]);

CREATE FUNCTION outcome_of(s state) RETURNS outcome LANGUAGE sql IMMUTABLE
RETURN CASE WHEN s = 'completed' THEN 'succeeded' WHEN s IN ('failed', 'cancelled') THEN 'failed'
    ELSE 'pending'::outcome END;

CREATE FUNCTION lane_of(group_name bytea) RETURNS bigint LANGUAGE sql STABLE
RETURN CASE WHEN group_name = '' THEN 0 ELSE ('x' || left(encode(sha256(group_name), 'hex'), 8))::bit(32)::bigint | 1 END;

CREATE FUNCTION require_queue(queue_id bigint) RETURNS queues LANGUAGE plpgsql AS $$
DECLARE
    q queues;
BEGIN
    SELECT * INTO q FROM queues WHERE id = queue_id;
    IF NOT FOUND THEN
        PERFORM refuse('queue_deleted');
    END IF;
    RETURN q;
END $$;
