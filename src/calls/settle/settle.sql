-- The ways a claim ends, and what its holder can do before that.

CREATE TYPE claim AS (queue bigint, id bigint, lease bigint);

-- As `Backoff::full_delay` and `Backoff::delay`.
CREATE FUNCTION full_backoff(backoff jsonb, attempt bigint) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN CASE WHEN nanos(backoff->'cap') IS NULL THEN nanos(backoff->'first')
    ELSE least(nanos(backoff->'first') * 2::numeric ^ least(greatest(attempt - 1, 0), 64), nanos(backoff->'cap')) END;

CREATE FUNCTION backoff_delay(backoff jsonb, attempt bigint) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    whole numeric := full_backoff(backoff, attempt);
BEGIN
    RETURN CASE WHEN nanos(backoff->'cap') IS NULL THEN whole ELSE whole - trunc(whole / 4 * random()::numeric, -3) END;
END $$;

CREATE FUNCTION attempts_allowed(q queues, j jobs) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN coalesce(j.max_attempts, (q.settings->>'max_attempts')::bigint);

-- `how` is 'complete', 'pop', 'retry', 'fail', 'release', 'lapse' or 'crash'.
CREATE FUNCTION settle_job(c caller, q queues, was jobs, how text, why bytea DEFAULT NULL, delay jsonb DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    j jobs := was;
    backoff jsonb;
    may_run_again boolean := j.attempts < attempts_allowed(q, j);
BEGIN
    how := CASE WHEN j.is_blameless AND how IN ('lapse', 'crash') THEN 'release' ELSE how END;
    -- When a killed attempt ended is not known, so its start would suggest a wrong duration.
    j.started := CASE WHEN how <> 'crash' THEN j.updated END;
    IF j.is_ahead AND how IN ('release', 'lapse', 'crash') AND delay IS NULL THEN
        -- As if it had never been fetched. But it may have been what killed its process, so next time it goes alone.
        j.state := 'ready';
        j.attempts := j.attempts - 1;
        j.started := was.started;
        j.updated := j.updated - j.waited;
        j.crashed := how = 'crash';
        was.is_ahead := NULL;
        PERFORM place(c, was, j);
    ELSIF how = 'complete' THEN
        PERFORM complete(c, was);
    ELSIF how = 'pop' THEN
        PERFORM discard(c, was, 'completed', 'popped');
    ELSIF how = 'release' THEN
        j.attempts := greatest(j.attempts - 1, 0);
        PERFORM enqueue(c, was, j, plus(c.now, nanos(delay)));
    ELSIF how = 'retry' AND may_run_again THEN
        j.errors := with_error(c, j, why);
        j.crashed := false;
        j.crashed_again := NULL;
        j.in_backoff := true;
        backoff := coalesce(j.backoff, q.settings->'backoff');
        -- Jitter would spread an ordered set over time.
        PERFORM enqueue(c, was, j, plus(c.now, coalesce(nanos(delay), CASE WHEN is_ordered(q.id, j.group_name)
            THEN full_backoff(backoff, j.attempts) ELSE backoff_delay(backoff, j.attempts) END)), 'retried', why);
    ELSIF how IN ('retry', 'fail') THEN
        PERFORM finish(c, was, j, 'failed', why);
    ELSE
        j.crashed_again := nullif(j.crashed_again IS TRUE OR j.crashed AND how = 'crash', false);
        j.crashed := j.crashed OR how = 'crash';
        why := CASE WHEN how = 'crash' THEN 'the process ended while the job was running' ELSE 'the lease ran out'::bytea END;
        IF may_run_again THEN
            j.errors := with_error(c, j, why);
            PERFORM enqueue(c, was, j, NULL, 'leases_lost', why);
        ELSE
            PERFORM note(c, was, 'leases_lost', span(was.updated, c.now), why);
            PERFORM finish(c, was, j, 'failed', why);
        END IF;
    END IF;
END $$;

-- Returns 'settled', 'lost' or 'queue_deleted' for each claim. They may come from several threads, so none refuses
-- the rest. The arrays are in the order of the ids. Each of `endings` has `how`, `reason` and `delay`.
CREATE FUNCTION settle(c caller, queue_ids bigint[], job_ids bigint[], leases bigint[], endings jsonb)
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    ended integer[] := CASE WHEN endings <@ '[{"how": "complete"}]'
            THEN CASE WHEN cardinality(job_ids) > 8 THEN complete_many(c, queue_ids, job_ids, leases) ELSE complete_plain(c, job_ids, leases) END
        WHEN endings <@ '[{"how": "pop"}]' THEN pop_plain(c, job_ids, leases) END;
    fates text[] := array_fill('settled'::text, ARRAY[cardinality(job_ids)]);
    n integer;
    q queues;
    j jobs;
BEGIN
    IF cardinality(ended) = cardinality(job_ids) THEN
        RETURN fates;
    END IF;
    FOR n IN SELECT generate_subscripts(job_ids, 1) EXCEPT SELECT unnest(ended) ORDER BY 1 LOOP
        IF q.id IS DISTINCT FROM queue_ids[n] THEN
            SELECT * INTO q FROM queues WHERE id = queue_ids[n];
        END IF;
        -- A job whose lease is over stays unlocked, or a taker would pass it over.
        SELECT * INTO j FROM jobs WHERE id = job_ids[n] AND lease IS NOT DISTINCT FROM leases[n] AND (expiry > c.tick) IS NOT FALSE
        FOR UPDATE;
        IF q.id IS NULL THEN
            fates[n] := 'queue_deleted';
        ELSIF NOT FOUND THEN
            fates[n] := 'lost';
        ELSE
            PERFORM settle_job(c, q, j, ending->>'how', (ending->>'reason')::bytea, ending->'delay') FROM jsonb_array_element(endings, n - 1) ending;
        END IF;
    END LOOP;
    RETURN fates;
END $$;

-- Returns the jobs of the claims that are lost.
CREATE FUNCTION extend(c caller, claims jsonb, duration jsonb) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    s claim;
    lost bigint[] := '{}';
BEGIN
    FOR s IN SELECT * FROM jsonb_populate_recordset(NULL::claim, claims) ORDER BY id LOOP
        PERFORM require_queue(s.queue);
        UPDATE jobs SET expiry = greatest(expiry, plus(c.tick, nanos(duration)))
        WHERE id = s.id AND lease IS NOT DISTINCT FROM s.lease AND (expiry > c.tick) IS NOT FALSE;
        lost := CASE WHEN FOUND THEN lost ELSE lost || s.id END;
    END LOOP;
    RETURN lost;
END $$;

CREATE FUNCTION confirm(c caller, claims jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM commit_lazily();
    INSERT INTO moves (queue, job, at, event, attempt, took)
    SELECT (require_queue(s.queue)).id, s.id, c.now, 'claimed', j.attempts, j.waited
    FROM jsonb_populate_recordset(NULL::claim, claims) s
    LEFT JOIN LATERAL (SELECT * FROM jobs WHERE id = s.id OFFSET 0) j ON true;
END $$;

CREATE FUNCTION is_held(c caller, queue_id bigint, job_id bigint, the_lease bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(queue_id);
    RETURN EXISTS (SELECT FROM jobs WHERE id = job_id AND lease IS NOT DISTINCT FROM the_lease AND (expiry > c.tick) IS NOT FALSE);
END $$;

CREATE FUNCTION report_progress(c caller, queue_id bigint, job_id bigint, the_lease bigint, so_far jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM commit_lazily(), require_claim(c, queue_id, job_id, the_lease);
    UPDATE jobs SET progress = so_far WHERE id = job_id;
END $$;
