-- Pushes that change the job which has their key or leave it a successor, and acks after which a job runs again.

-- As `Record::renew`, with the new payload if there is one. The job is still to be placed.
CREATE FUNCTION renewed(c caller, j jobs, new_payload bytea, its_shape integer, compressed boolean) RETURNS jobs LANGUAGE plpgsql AS $$
BEGIN
    j.expires_at := plus(c.now, expiry_of(require_queue(j.queue), j)::numeric - j.created);
    j.created := c.now;
    j.updated := c.now;
    j.attempts := 0;
    j.progress := NULL;
    j.errors := '{}';
    j.crashed := false;
    j.crashed_again := NULL;
    j.in_backoff := NULL;
    j.keeps_place := false;
    IF new_payload IS NOT NULL THEN
        UPDATE bodies SET payload = new_payload WHERE job = j.id;
        j.shape := its_shape;
        j.is_compressed := compressed;
        j.bytes := length(new_payload);
    END IF;
    RETURN j;
END $$;

CREATE FUNCTION repeat_job(c caller, was jobs, a ack, new_payload bytea) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    j jobs := renewed(c, was, new_payload, a.payload_shape, a.is_compressed);
BEGIN
    j.started := was.updated;
    j.successor := NULL;
    -- Otherwise the next run would skip them.
    DELETE FROM steps WHERE job = j.id;
    PERFORM enqueue(c, was, j, plus(c.now, nanos(a.repeats_after)), 'completed');
END $$;

-- Whether the push is known to leave this unfinished holder and its successor as they are. It takes no lock.
CREATE FUNCTION is_less_urgent(p push, holder_id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN p.on_duplicate = 'if_more_urgent' AND EXISTS (
        SELECT FROM jobs j WHERE id = holder_id AND shelf = 'none'
            AND coalesce((SELECT score FROM jobs WHERE id = j.successor AND follows = j.id), score) <= p.score);
END $$;

-- Like `claim_key`. A holder that the push may change is locked, so that it cannot end before the update.
CREATE FUNCTION claim_key_or_holder(c caller, p push, job_id bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    answer bigint;
BEGIN
    LOOP
        answer := claim_key(c, p.queue, p.key, job_id, p.hold, p.hold_for);
        EXIT WHEN answer > 0 OR is_less_urgent(p, -answer);
        PERFORM FROM jobs WHERE id = -answer AND shelf = 'none' FOR UPDATE;
        EXIT WHEN key_holder(c, p.queue, p.key) = -answer;
    END LOOP;
    RETURN answer;
END $$;

-- It has the options, the batch and the charge to a budget of the holder, as that would have kept them.
CREATE FUNCTION add_successor(c caller, before jobs, p push, payload bytea) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    j jobs := new_job(c, nextval('ids'), p, payload);
BEGIN
    UPDATE jobs SET successor = j.id WHERE id = before.id;
    before := renewed(c, before, NULL, NULL, NULL);
    j.max_attempts := before.max_attempts;
    j.backoff := before.backoff;
    j.time_limit := before.time_limit;
    j.group_name := before.group_name;
    j.for_handler := before.for_handler;
    j.expires_at := before.expires_at;
    j.is_charged := before.is_charged;
    j.batch := (SELECT id FROM batches WHERE id = before.batch);
    j.key := p.key;
    j.follows := before.id;
    j.not_before := CASE WHEN due_time(c, p) > c.now THEN due_time(c, p) END;
    PERFORM note(c, j, 'pushed');
    PERFORM make_wait(c, NULL, j);
END $$;

-- Returns false if there is no such unfinished job.
CREATE FUNCTION update_holder(c caller, holder_id bigint, p push, payload bytea) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    was jobs;
    j jobs;
BEGIN
    IF is_less_urgent(p, holder_id) THEN
        RETURN true;
    END IF;
    SELECT * INTO was FROM jobs WHERE id = holder_id AND shelf = 'none' FOR UPDATE;
    IF was.successor IS NOT NULL THEN
        j := successor_of(was);
        was := CASE WHEN j.id IS NULL THEN was ELSE j END;
    END IF;
    IF was.id IS NULL OR p.on_duplicate = 'if_more_urgent' AND was.score <= p.score THEN
        RETURN was.id IS NOT NULL;
    ELSIF was.state = 'running' OR was.linked AND EXISTS (SELECT FROM steps WHERE job = was.id) THEN
        PERFORM add_successor(c, was, p, payload);
        RETURN true;
    END IF;
    j := renewed(c, was, payload, p.shape, p.is_compressed);
    j.score := p.score;
    j.key_until_start := false;
    IF j.state = 'waiting' THEN
        j.not_before := CASE WHEN due_time(c, p) > c.now THEN due_time(c, p) END;
        PERFORM place(c, was, j);
    ELSE
        PERFORM enqueue(c, was, j, due_time(c, p));
    END IF;
    RETURN true;
END $$;

-- For a push in a caller's transaction. An update would keep the holder locked, so that is left to `match_keys`.
CREATE FUNCTION add_unmatched(c caller, job_id bigint, p push, payload bytea) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    j jobs := new_job(c, job_id, p, payload);
BEGIN
    p.run_at := due_time(c, p);
    j.unmatched := to_jsonb(p);
    j.key := NULL;
    j.state := 'scheduled';
    j.shelf := 'none';
    j.updated := c.now;
    j.due := 0;
    PERFORM place(c, NULL, j);
END $$;

CREATE FUNCTION match_key(c caller, was jobs, p push) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    answer CONSTANT bigint := claim_key_or_holder(c, p, was.id);
    j jobs := was;
BEGIN
    IF answer > 0 THEN
        j.key := CASE WHEN p.hold = 'unfinished' THEN p.key END;
        PERFORM enqueue(c, was, j, p.run_at, 'pushed');
    ELSE
        -- A migration may have rewritten it.
        p.shape := was.shape;
        p.is_compressed := was.is_compressed;
        PERFORM update_holder(c, -answer, p, latest_payload(was.id));
        PERFORM discard(c, was, 'cancelled');
    END IF;
END $$;

-- Makes each of those a job with its key, or an update, in the order of their pushes. Returns whether that was all that it can do.
CREATE FUNCTION match_keys(c caller, queue_id bigint, most bigint) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
DECLARE
    j jobs;
    p push;
    matched bigint := 0;
    busy_keys bytea[] := '{}';
BEGIN
    FOR j IN SELECT * FROM jobs WHERE (queue, state, lane, rank) = (queue_id, 'scheduled', 0, 0) AND unmatched IS NOT NULL
        ORDER BY rank, id LIMIT most FOR UPDATE
    LOOP
        p := jsonb_populate_record(NULL::push, j.unmatched);
        CONTINUE WHEN p.key = ANY (busy_keys);
        BEGIN
            PERFORM match_key(c, j, p);
            matched := matched + 1;
        -- Another caller's open transaction has the key.
        EXCEPTION WHEN lock_not_available THEN
            busy_keys := busy_keys || p.key;
        END;
    END LOOP;
    RETURN matched IS DISTINCT FROM most;
END $$;
