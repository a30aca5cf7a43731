-- Pushes and acks, in any number and in one commit.

CREATE TYPE push AS (
    queue bigint, shape integer, score bigint, delay jsonb, run_at bigint, max_attempts bigint, backoff jsonb,
    time_limit jsonb, group_name bytea,
    -- The hold is 'unfinished', 'until_started', 'for' or 'forever'.
    key bytea, hold text, hold_for jsonb,
    -- `after_pushes` counts from 1 within the commit.
    batch bigint, after_jobs bigint[], after_batches bigint[], after_pushes integer[], needs_success boolean,
    for_handler bytea,
    -- In nanoseconds.
    expire_after numeric,
    -- 'replace', 'if_more_urgent', or NULL to keep.
    on_duplicate text, is_compressed boolean
);
-- With a step's name, the job is not completed but waits for the commit's pushes. The last three are for a repeat.
CREATE TYPE ack AS (
    queue bigint, id bigint, lease bigint, shape integer, waits_as bytea, step_encoding bytea,
    repeats_after jsonb, payload_shape integer, is_compressed boolean
);

CREATE FUNCTION has_prerequisites(p push) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN p.after_jobs IS NOT NULL OR p.after_batches IS NOT NULL OR p.after_pushes IS NOT NULL;

-- Locks the job of a claim. Refuses if the claim is lost.
CREATE FUNCTION require_claim(c caller, queue_id bigint, job_id bigint, the_lease bigint) RETURNS jobs LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
BEGIN
    PERFORM require_queue(queue_id);
    SELECT * INTO j FROM jobs WHERE id = job_id AND lease IS NOT DISTINCT FROM the_lease AND (expiry > c.tick) IS NOT FALSE FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM refuse('lease_lost');
    END IF;
    RETURN j;
END $$;

-- Stores its payload, and returns a job that is still to be placed.
CREATE FUNCTION new_job(c caller, job_id bigint, p push, payload bytea) RETURNS jobs LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
BEGIN
    j.id := job_id;
    j.queue := p.queue;
    j.score := p.score;
    j.created := c.now;
    j.attempts := 0;
    j.max_attempts := p.max_attempts;
    j.backoff := p.backoff;
    j.time_limit := p.time_limit;
    j.for_handler := p.for_handler;
    j.expires_at := plus(c.now, p.expire_after);
    j.group_name := coalesce(p.group_name, '');
    j.key := CASE WHEN p.hold IN ('unfinished', 'until_started') THEN p.key END;
    j.key_until_start := j.key IS NOT NULL AND p.hold = 'until_started';
    j.errors := '{}';
    j.crashed := false;
    j.shape := p.shape;
    j.bytes := length(payload);
    j.batch := p.batch;
    j.is_compressed := p.is_compressed;
    j.linked := false;
    j.prerequisites := 0;
    j.blocked := false;
    INSERT INTO bodies VALUES (job_id, payload);
    RETURN j;
END $$;

CREATE FUNCTION due_time(c caller, p push) RETURNS bigint LANGUAGE sql IMMUTABLE RETURN coalesce(p.run_at, plus(c.now, nanos(p.delay)));

-- Its key is taken, and its `awaited` edges are made. It locks nothing that was there before.
CREATE FUNCTION add_job(c caller, job_id bigint, p push, payload bytea, awaited bigint DEFAULT 0)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    j jobs := new_job(c, job_id, p, payload);
    run_at bigint := due_time(c, p);
BEGIN
    IF awaited = 0 THEN
        PERFORM enqueue(c, NULL, j, run_at, 'pushed');
    ELSE
        j.linked := true;
        j.prerequisites := awaited;
        j.not_before := CASE WHEN run_at > c.now THEN run_at END;
        PERFORM note(c, j, 'pushed');
        PERFORM make_wait(c, NULL, j);
        PERFORM post_outcome_change(job_id, false, false);
    END IF;
    RETURN job_id;
END $$;

-- Returns how many edges it made.
CREATE FUNCTION link_push(c caller, job_id bigint, p push, earlier bigint[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    from_id bigint;
BEGIN
    FOR from_id IN SELECT unnest(p.after_jobs) UNION SELECT earlier[i] FROM unnest(p.after_pushes) i LOOP
        IF NOT link_to_job(c, from_id, job_id, p.needs_success) THEN
            PERFORM refuse('no_such_job', jsonb_build_object('id', from_id));
        END IF;
    END LOOP;
    INSERT INTO edges
    SELECT job_id, b.id, true, p.needs_success, edge_state_for(batch_outcome(b), p.needs_success, false)
    FROM batches b WHERE b.id = ANY (p.after_batches);
    RETURN (SELECT count(*) FROM edges WHERE dependent = job_id);
END $$;

-- A batch that is not open takes members only together with the ack of one.
CREATE FUNCTION check_batches(pushes push[], batches_acked bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM refuse('no_such_batch', jsonb_build_object('id', named))
    FROM unnest(pushes) p, unnest(p.after_batches || p.batch) named
    WHERE named IS NOT NULL AND NOT EXISTS (SELECT FROM batches WHERE id = named);
    PERFORM refuse('batch_sealed', jsonb_build_object('batch', name)) FROM batches
    WHERE id = ANY (ARRAY(SELECT p.batch FROM unnest(pushes) p)) AND (sealed OR cancelled)
        AND array_position(batches_acked, id) IS NULL;
END $$;

-- Has a batch that would have taken a push wait for the unfinished holder of its key, unless that is a member.
CREATE FUNCTION invite_guest(c caller, batch_id bigint, holder_id bigint, batches_acked bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM batches WHERE id = batch_id AND (NOT (sealed OR cancelled) OR id = ANY (batches_acked)))
        AND EXISTS (SELECT FROM jobs WHERE id = holder_id AND shelf = 'none' AND batch IS DISTINCT FROM batch_id) THEN
        PERFORM link_to_job(c, holder_id, batch_id, true), refuse_circle(batch_id);
    END IF;
END $$;

CREATE FUNCTION check_is_open(q queues) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM refuse('closed', jsonb_build_object('queue', q.name)) WHERE is_closed(q.id);
END $$;

-- For a commit that has met a deleted or closed queue. It refuses for the same reason as the engine would.
CREATE FUNCTION refuse_commit(c caller, pushes push[], ack_list jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(p.queue) FROM unnest(pushes) p;
    PERFORM refuse('lease_lost') FROM jsonb_populate_recordset(NULL::ack, ack_list) a WHERE NOT is_held(c, a.queue, a.id, a.lease);
    PERFORM check_is_open(require_queue(p.queue)) FROM unnest(pushes) p;
END $$;

-- `commit_jobs` for pushes to one queue that have no option but a score.
CREATE FUNCTION push_plain(
    c caller, queue_id bigint, known_version bigint, reserved bigint, its_shape bigint, scores bigint[], payloads bytea[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    q queues;
    bytes numeric;
BEGIN
    PERFORM FROM queues WHERE id = queue_id AND version = known_version AND NOT has_groups AND NOT settings ? 'max_bytes'
        AND NOT EXISTS (SELECT FROM signals WHERE queue = queue_id AND kind <= 'closing');
    IF NOT FOUND THEN
        q := require_queue(queue_id);
        IF q.version <> known_version THEN
            RETURN NULL;
        END IF;
        PERFORM check_is_open(q);
        IF is_capped(q) THEN
            bytes := (SELECT stored_bytes(count(*), sum(length(payload))) FROM unnest(payloads) payload);
            PERFORM lock_for('push', q.id);
            PERFORM check_room(c, q, cardinality(scores), bytes, reserved);
            PERFORM drop_for(c, q, cardinality(scores), bytes);
        END IF;
        INSERT INTO arrivals SELECT q.id, '', min(score), nextval('serials') FROM unnest(scores) score HAVING q.has_groups;
    END IF;
    IF cardinality(scores) = 1 THEN
        RETURN ARRAY[add_one(c, queue_id, its_shape::integer, scores[1], payloads[1])];
    END IF;
    RETURN add_plain(c, queue_id, its_shape::integer, scores, payloads);
END $$;

CREATE FUNCTION wait_for_children(c caller, a ack, children bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    was jobs;
    j jobs;
    child bigint;
    is_new boolean;
    edges_made bigint := 0;
BEGIN
    IF EXISTS (SELECT FROM steps WHERE (job, name) = (a.id, a.waits_as)) THEN
        PERFORM refuse('step_taken', jsonb_build_object('step', a.waits_as));
    END IF;
    FOREACH child IN ARRAY children LOOP
        is_new := link_to_job(c, child, a.id, false);
        -- Its key may be taken by a job that is gone. There is nothing to wait for then, and reading it is an error.
        edges_made := edges_made + coalesce(is_new::integer, 0);
    END LOOP;
    PERFORM refuse_circle(a.id);
    INSERT INTO steps VALUES (a.id, a.waits_as, a.step_encoding, convert_to(to_json(children)::text, 'UTF8'));
    SELECT * INTO was FROM jobs WHERE id = a.id;
    j := was;
    j.started := j.updated;
    j.attempts := greatest(j.attempts - 1, 0);
    j.linked := true;
    j.prerequisites := j.prerequisites + edges_made;
    PERFORM make_wait(c, was, j);
    PERFORM post_outcome_change(a.id, false, false);
END $$;

CREATE FUNCTION complete(c caller, was jobs, the_result bytea DEFAULT NULL, its_shape integer DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    j jobs := was;
BEGIN
    IF the_result IS NOT NULL THEN
        UPDATE bodies SET result = the_result WHERE job = j.id;
        j.result_shape := its_shape;
        j.bytes := j.bytes + length(the_result);
    END IF;
    j.started := j.updated;
    PERFORM finish(c, was, j, 'completed');
END $$;

-- Takes a key for a new job, whose id it draws if there is none yet. Returns that id, or else the holder's, negated.
CREATE FUNCTION claim_key(c caller, queue_id bigint, the_key bytea, job_id bigint, hold text, hold_for jsonb)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    holder_id bigint;
BEGIN
    LOOP
        holder_id := key_holder(c, queue_id, the_key);
        IF holder_id IS NOT NULL THEN
            RETURN -holder_id;
        END IF;
        job_id := coalesce(job_id, nextval('ids'));
        -- It fails if another commit has taken the key since that look.
        IF take_key(c, queue_id, the_key, job_id, plus(c.now, nanos(hold_for)), hold = 'forever') THEN
            RETURN job_id;
        END IF;
    END LOOP;
END $$;

-- Returns each push's job, negated for a duplicate. Returns NULL, having done nothing, if the version of a queue
-- in `uses` is out of date. `flows` is 'none', 'members' or 'edges'. `results` has one for each ack, and then a new payload for each.
CREATE FUNCTION commit_jobs(
    c caller, uses jsonb, flows text, push_list jsonb, payloads bytea[], ack_list jsonb, results bytea[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    pushes push[] := ARRAY(SELECT p FROM jsonb_populate_recordset(NULL::push, push_list) p);
    has_acks boolean := ack_list <> '[]';
    has_updates boolean := jsonb_path_exists(push_list, '$[*].on_duplicate');
    used record;
    q queues;
    p push;
    a ack;
    j jobs;
    is_signalled boolean;
    usual_timeout text;
    capped queues[] := '{}';
    joining push[] := '{}';
    job_id bigint;
    batches_acked bigint[] := '{}';
    ids bigint[] := '{}';
    answers bigint[] := '{}';
    awaited bigint[];
    is_applied boolean[] := '{}';
    n integer := 0;
BEGIN
    IF flows = 'edges' THEN
        PERFORM lock_for('flows');
    ELSIF flows = 'members' THEN
        PERFORM pg_advisory_xact_lock_shared(lock_key('flows'));
    END IF;
    FOR used IN SELECT * FROM jsonb_to_recordset(uses) u (queue bigint, version bigint, jobs bigint, reserved numeric)
    LOOP
        SELECT * INTO q FROM queues WHERE id = used.queue;
        is_signalled := used.jobs > 0 AND EXISTS (SELECT FROM signals WHERE queue = q.id AND kind <= 'closing');
        IF q.id IS NULL OR is_signalled AND is_closed(q.id) THEN
            PERFORM refuse_commit(c, pushes, ack_list);
        END IF;
        IF q.version <> used.version THEN
            RETURN NULL;
        END IF;
        -- A commit with an ack never waits for room, since its worker may be the one to make it.
        IF used.jobs > 0 AND (is_signalled OR q.settings ? 'max_bytes') AND (NOT has_acks OR when_full(q) = 'drop_oldest') THEN
            IF is_capped(q) THEN
                capped := capped || q;
                PERFORM lock_for('push', q.id);
            END IF;
        END IF;
    END LOOP;
    IF has_updates THEN
        -- Those were pushed before these.
        PERFORM match_keys(c, queue, NULL) FROM (SELECT DISTINCT queue FROM unnest(pushes) ORDER BY 1) used_queues;
    END IF;
    IF cardinality(capped) > 0 AND NOT has_acks THEN
        -- A share that can never fit comes first, and then a refusal, since waiting would not help those.
        FOR used IN SELECT x.its AS q, u.reserved, share.*
            FROM (SELECT unnest(capped) AS its) x JOIN jsonb_to_recordset(uses) u (queue bigint, reserved numeric) ON u.queue = (x.its).id,
                share_of(c, u.queue, pushes, payloads) share
            ORDER BY cap_below(x.its, share.jobs, share.bytes) IS NULL, when_full(x.its) = 'wait'
        LOOP
            PERFORM check_room(c, used.q, used.jobs, used.bytes, used.reserved);
        END LOOP;
    END IF;
    IF has_acks THEN
        FOR a IN SELECT * FROM jsonb_populate_recordset(NULL::ack, ack_list) ORDER BY id LOOP
            j := require_claim(c, a.queue, a.id, a.lease);
            batches_acked := batches_acked || j.batch;
            -- So that a push of this commit can take it.
            IF j.key IS NOT NULL AND a.waits_as IS NULL AND a.repeats_after IS NULL THEN
                PERFORM release_key(j) WHERE j.successor IS NULL OR (successor_of(j)).id IS NULL;
            END IF;
        END LOOP;
    END IF;

    FOREACH q IN ARRAY capped LOOP
        -- Again after a drop, which may have freed a key of this commit.
        WHILE when_full(q) = 'drop_oldest' LOOP
            EXIT WHEN (SELECT share.bytes = 0 OR NOT drop_for(c, q, share.jobs, share.bytes) FROM share_of(c, q.id, pushes, payloads) share);
        END LOOP;
    END LOOP;

    -- Ids are drawn in the order of the pushes, and keys are taken in one order for all commits, which so cannot deadlock.
    ids := ARRAY(
        SELECT CASE WHEN x.key IS NULL OR is_first AND key_holder(c, x.queue, x.key) IS NULL THEN nextval('ids') END FROM (
            SELECT queue, key, ordinality, row_number() OVER (PARTITION BY queue, key ORDER BY ordinality) = 1 AS is_first
            FROM unnest(pushes) WITH ORDINALITY ORDER BY ordinality) x);
    answers := ids;
    -- A caller's open transaction may have one of the keys. Others would wait for this commit's locks meanwhile, so it gives
    -- up soon, and its client tries again. The same ends the wait of two handlers that update each other's jobs.
    IF flows <> 'none' OR cardinality(capped) > 0 OR has_acks AND has_updates THEN
        usual_timeout := current_setting('lock_timeout');
        PERFORM set_config('lock_timeout', '50ms', true);
    END IF;
    FOR used IN SELECT queue, key, hold, hold_for, on_duplicate, ordinality AS place FROM unnest(pushes) WITH ORDINALITY
        WHERE key IS NOT NULL ORDER BY queue, key, ordinality
    LOOP
        answers[used.place] := CASE WHEN used.on_duplicate IS NULL
            THEN claim_key(c, used.queue, used.key, ids[used.place], used.hold, used.hold_for)
            ELSE claim_key_or_holder(c, pushes[used.place], ids[used.place]) END;
        ids[used.place] := abs(answers[used.place]);
    END LOOP;
    IF usual_timeout IS NOT NULL THEN
        PERFORM set_config('lock_timeout', usual_timeout, true);
    END IF;
    IF flows <> 'none' THEN
        FOREACH p IN ARRAY pushes LOOP
            n := n + 1;
            IF answers[n] > 0 AND (p.batch IS NOT NULL OR p.after_batches IS NOT NULL) THEN
                joining[cardinality(joining) + 1] := p;
            END IF;
        END LOOP;
    END IF;
    IF cardinality(joining) > 0 THEN
        PERFORM check_batches(joining, batches_acked);
    END IF;
    -- Stored jobs are updated first. A push that may update comes to the job that takes updates, and others can wait for that.
    awaited := ids;
    IF has_updates THEN
        FOR n IN 1 .. cardinality(pushes) LOOP
            is_applied[n] := answers[n] > 0 OR (pushes[n]).on_duplicate IS NULL;
            IF NOT is_applied[n] THEN
                is_applied[n] := update_holder(c, ids[n], pushes[n], payloads[n]);
            END IF;
        END LOOP;
        FOR used IN SELECT x.ordinality AS place, x.batch, (
                SELECT (SELECT s.id FROM jobs s WHERE s.id = h.successor AND s.follows = h.id) FROM jobs h WHERE h.id = ids[x.ordinality]
            ) AS successor
            FROM unnest(pushes) WITH ORDINALITY x WHERE x.on_duplicate IS NOT NULL AND answers[x.ordinality] < 0
        LOOP
            CONTINUE WHEN used.successor IS NULL;
            awaited[used.place] := used.successor;
            answers[used.place] := -used.successor;
            PERFORM invite_guest(c, used.batch, used.successor, batches_acked) WHERE used.batch IS NOT NULL;
        END LOOP;
    END IF;
    n := 0;
    FOREACH p IN ARRAY pushes LOOP
        n := n + 1;
        IF answers[n] > 0 THEN
            IF p.group_name IS NOT NULL THEN
                PERFORM enable_groups(p.queue);
            END IF;
            job_id := add_job(c, ids[n], p, payloads[n], CASE WHEN has_prerequisites(p) THEN link_push(c, ids[n], p, awaited) ELSE 0 END);
        ELSIF p.batch IS NOT NULL OR NOT is_applied[n] THEN
            PERFORM invite_guest(c, p.batch, ids[n], batches_acked) WHERE p.batch IS NOT NULL;
            PERFORM update_holder(c, ids[n], p, payloads[n]) WHERE NOT is_applied[n];
        END IF;
    END LOOP;
    IF flows = 'edges' THEN
        PERFORM refuse_circle(batch) FROM (
            SELECT DISTINCT x.batch FROM unnest(pushes) x WHERE x.batch IS NOT NULL AND has_prerequisites(x)) gaining;
    END IF;

    IF has_acks THEN
        n := 0;
        FOR a IN SELECT * FROM jsonb_populate_recordset(NULL::ack, ack_list) LOOP
            n := n + 1;
            IF a.waits_as IS NOT NULL THEN
                PERFORM wait_for_children(c, a, awaited);
            ELSE
                -- Read again, since a push may have linked it.
                j := require_claim(c, a.queue, a.id, a.lease);
                IF a.repeats_after IS NULL OR (successor_of(j)).id IS NOT NULL THEN
                    PERFORM complete(c, j, results[n], a.shape);
                ELSE
                    PERFORM repeat_job(c, j, a, results[cardinality(results) / 2 + n]);
                END IF;
            END IF;
        END LOOP;
    END IF;
    RETURN answers;
END $$;
