-- Fetching jobs ahead of a pool's workers. `ahead.rs` has the rules.

-- Takes the next jobs only if nothing depends on the moment at which each starts. Its answer is that of `take`.
CREATE FUNCTION take_ahead(c caller, queue_id bigint, most bigint, most_bytes bigint)
RETURNS SETOF shown_job LANGUAGE plpgsql AS $$
DECLARE
    q queues := require_queue(queue_id);
    usual_attempts CONSTANT bigint := q.settings->>'max_attempts';
    row_ids tid[];
BEGIN
    IF q.is_limited OR q.is_paused OR is_capped(q) OR q.settings ? 'expire_after' OR EXISTS (SELECT FROM pending_changes(c, q.id))
        OR NOT EXISTS (SELECT FROM sessions WHERE id = c.session) THEN
        RETURN;
    END IF;
    SELECT array_agg(row_id) INTO row_ids FROM (
        -- After a kill nobody knows which of them had started, so none may be on its last attempt.
        SELECT ctid AS row_id, bytes, crashed OR key_until_start OR expires_at IS NOT NULL
            OR attempts + 1 >= coalesce(max_attempts, usual_attempts) AS is_special
        FROM jobs WHERE (queue, state, lane) = (q.id, 'ready', 0) ORDER BY rank, id LIMIT most FOR UPDATE SKIP LOCKED) next_jobs
    HAVING NOT bool_or(is_special) AND sum(bytes) <= most_bytes;
    IF row_ids IS NULL THEN
        RETURN;
    END IF;
    WITH fetched AS (
        UPDATE jobs SET state = 'running', rank = 0, attempts = attempts + 1, waited = span(updated, c.now), updated = c.now,
            progress = NULL, lease = c.request, holder = c.session, is_blameless = false, is_in_hand = false, is_ahead = true
        WHERE ctid = ANY (row_ids) RETURNING batch, bytes, waited)
    INSERT INTO moves (queue, batch, at, jobs, from_state, from_shelf, from_bytes, to_state, to_shelf, to_bytes, took)
    SELECT q.id, batch, c.now, count(*), 'ready', 'none', sum(bytes), 'running', 'none', sum(bytes), least(sum(waited), 9223372036854775807)
    FROM fetched GROUP BY batch, latency_bucket(waited);
    PERFORM keep_answer(c.session, c.slot, c.request, 'true');
    RETURN NEXT NULL;
END $$;

-- From now on they are claims like any other, which a kill costs an attempt.
CREATE FUNCTION confirm_starts(c caller, claims jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s claim;
    j jobs;
BEGIN
    FOR s IN SELECT * FROM jsonb_populate_recordset(NULL::claim, claims) ORDER BY id LOOP
        UPDATE jobs SET is_ahead = NULL WHERE id = s.id AND lease IS NOT DISTINCT FROM s.lease AND is_ahead RETURNING * INTO j;
        PERFORM note(c, j, 'claimed', j.waited) WHERE FOUND;
    END LOOP;
END $$;
