-- Pushes in a transaction of the caller's own, which may stay open for long. So they take no lock that a call needs, but
-- that of their unique key. The caller may have no other right, so nothing that it gives is trusted.

-- Returns the job's id, or that of the job which holds its key. Durations are nanoseconds.
CREATE FUNCTION push_from_outside(queue_name text, payload text, options jsonb) RETURNS bigint LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    c caller := with_time_now((0, 0, 0, 0, 0, false));
    bytes CONSTANT bytea := convert_to(payload, 'UTF8');
    p push;
    q queues := (SELECT queues FROM queues WHERE name = convert_to(queue_name, 'UTF8'));
    size CONSTANT numeric := stored_bytes(1, length(bytes));
    job_id bigint;
    holder_id bigint;
    problem text;
BEGIN
    p.queue := q.id;
    -- It means JSON in a queue of any codec.
    p.shape := 65535;
    p.score := coalesce((options->>'score')::bigint, 0);
    p.delay := given_duration(options->>'delay');
    p.run_at := options->>'run_at';
    p.max_attempts := options->>'max_attempts';
    p.backoff := CASE WHEN options->>'backoff' IS NOT NULL
        THEN jsonb_build_object('first', given_duration(options->>'backoff'), 'cap', given_duration(options->>'backoff_cap')) END;
    p.time_limit := given_duration(options->>'time_limit');
    p.group_name := convert_to(nullif(options->>'group', ''), 'UTF8');
    p.key := convert_to(options->>'key', 'UTF8');
    p.hold := coalesce(options->>'hold', 'unfinished');
    p.on_duplicate := CASE WHEN p.key IS NOT NULL THEN nullif(options->>'on_duplicate', 'keep') END;
    p.hold := CASE WHEN p.on_duplicate IS NOT NULL AND p.hold = 'until_started' THEN 'unfinished' ELSE p.hold END;
    p.hold_for := CASE WHEN p.hold = 'for' THEN given_duration(options->>'hold_for') END;
    p.expire_after := nanos(given_duration(options->>'expire_after'));
    p.for_handler := convert_to(options->>'for_handler', 'UTF8');

    IF p.queue IS NULL THEN
        RAISE EXCEPTION 'sledq has no queue %', quote_nullable(queue_name) USING ERRCODE = 'undefined_object',
            HINT = 'Open the queue once from a program, or with `sledq push`.';
    END IF;
    problem := CASE
        WHEN bytes IS NULL THEN 'its payload is NULL; give some JSON'
        WHEN length(bytes) > 64 << 20 THEN 'its payload has more than 64 MiB; store that elsewhere and push where it is'
        WHEN cap_below(q, 1, size) IS NOT NULL THEN 'it is larger than the queue''s max_bytes; split it, or raise that'
        WHEN length(p.group_name) > 255 THEN 'its group has more than 255 bytes; use a shorter one'
        WHEN length(p.key) > 8 << 10 THEN 'its key has more than 8 KiB; use a digest of it'
        WHEN p.max_attempts NOT BETWEEN 1 AND 4294967295 THEN 'max_attempts is from 1 to 4294967295'
        WHEN p.expire_after <= 0 THEN 'its expire_after is not above zero, so it could never run'
        WHEN options->>'on_duplicate' NOT IN ('keep', 'replace', 'if_more_urgent') THEN 'on_duplicate is keep, replace or if_more_urgent'
        WHEN length(p.for_handler) > 1 << 10 OR p.hold NOT IN ('unfinished', 'until_started', 'forever', 'for')
            OR p.hold = 'for' AND p.hold_for IS NULL THEN 'its options make no sense; use those of `prepare_push` as they are' END;
    IF problem IS NOT NULL THEN
        RAISE EXCEPTION 'sledq cannot push that job: %', problem USING ERRCODE = 'invalid_parameter_value';
    END IF;
    -- The cast refuses what is no JSON.
    PERFORM payload::json;

    holder_id := CASE WHEN p.on_duplicate IS NOT NULL THEN key_holder(c, p.queue, p.key) END;
    job_id := CASE WHEN p.key IS NULL OR p.on_duplicate IS NOT NULL THEN nextval('ids')
        ELSE claim_key(c, p.queue, p.key, NULL, p.hold, p.hold_for) END;
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM check_snapshot(p.queue, CASE WHEN job_id < 0 THEN p.key END);
    END IF;
    IF job_id > 0 THEN
        problem := CASE WHEN is_closed(p.queue) THEN 'closed'
            WHEN when_full(q) = 'drop_oldest' THEN NULL
            WHEN holder_id IS NULL AND cap_in_the_way(q, 1, size, 0) IS NOT NULL THEN 'full'
            WHEN holder_id IS NOT NULL AND cap_in_the_way(q, 0, growth_of(q.id, holder_id, length(bytes)), 0) IS NOT NULL THEN 'full' END;
        IF problem IS NOT NULL THEN
            RAISE EXCEPTION 'sledq''s queue % is %', quote_literal(queue_name), problem
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Try the transaction again later.';
        END IF;
        IF p.on_duplicate IS NULL THEN
            PERFORM add_job(c, job_id, p, bytes);
        ELSE
            PERFORM add_unmatched(c, job_id, p, bytes);
        END IF;
        PERFORM pg_notify(current_schema(), '');
        -- A drop would keep its jobs locked, so this asks `tidy` to do that after the commit.
        INSERT INTO moves (queue, reason) SELECT q.id, 'drop' WHERE when_full(q) = 'drop_oldest';
    END IF;
    RETURN coalesce(holder_id, abs(job_id));
END $$;

-- A caller's snapshot may show a queue or a key that has gone since. Locking its row then fails with a serialization error,
-- which such callers retry. Rolling the block back frees the rows again.
CREATE FUNCTION check_snapshot(queue_id bigint, taken_key bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM queues WHERE id = queue_id FOR KEY SHARE;
    PERFORM FROM keys WHERE (queue, digest) = (queue_id, sha256(taken_key)) FOR KEY SHARE;
    RAISE SQLSTATE 'SQ002';
EXCEPTION WHEN SQLSTATE 'SQ002' THEN
END $$;

CREATE FUNCTION given_duration(nanos text) RETURNS jsonb LANGUAGE sql STABLE STRICT
RETURN as_duration(trunc(least(nanos::numeric, 18446744073709551615)));

CREATE FUNCTION push(
    queue text, payload jsonb, score bigint DEFAULT 0, delay interval DEFAULT NULL, "group" text DEFAULT NULL,
    key text DEFAULT NULL, max_attempts bigint DEFAULT NULL, expire_after interval DEFAULT NULL, on_duplicate text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    RETURN push_from_outside(queue, payload::text, jsonb_build_object(
        'score', score, 'delay', extract(epoch FROM delay) * 1e9, 'group', "group", 'key', key, 'max_attempts', max_attempts,
        'expire_after', extract(epoch FROM expire_after) * 1e9, 'on_duplicate', on_duplicate));
END $$;

-- Its argument comes from `prepare_push`.
CREATE FUNCTION push_prepared(prepared text) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    given CONSTANT jsonb := prepared;
BEGIN
    RETURN push_from_outside(given->>'queue', given->>'payload', given - 'payload');
END $$;

REVOKE ALL ON FUNCTION push, push_prepared FROM PUBLIC;
