-- Pops and claims, and looking whether one would get a job.

CREATE TYPE bare_job AS (
    id bigint, queue bigint, state state, score bigint, created bigint, updated bigint, attempts bigint, shape integer, lease bigint);

-- Jobs whose lease has run out, or whose time has come.
CREATE FUNCTION due_jobs(c caller, queue_id bigint) RETURNS SETOF bigint LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT id FROM jobs WHERE queue = queue_id AND lease IS NOT NULL AND expiry <= c.tick
    UNION ALL SELECT id FROM jobs WHERE (queue, state, lane) = (queue_id, 'scheduled', 0) AND rank <= c.now;
END;

-- What a take of the common case must leave to `start_jobs`: jobs that are due, and the first that arrive in a group.
CREATE FUNCTION pending_changes(c caller, queue_id bigint) RETURNS SETOF bigint LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT * FROM due_jobs(c, queue_id) UNION ALL SELECT serial FROM arrivals WHERE queue = queue_id;
END;

-- The queue as a taker needs it. A push in a caller's transaction cannot turn its groups on, since that would lock its row.
CREATE FUNCTION queue_to_take_from(queue_id bigint) RETURNS queues LANGUAGE plpgsql AS $$
DECLARE
    q queues := require_queue(queue_id);
BEGIN
    IF NOT q.has_groups AND EXISTS (SELECT FROM arrivals WHERE queue = q.id) THEN
        PERFORM lock_for('take', q.id), enable_groups(q.id);
        q := require_queue(q.id);
    END IF;
    RETURN q;
END $$;

-- Applies a slice of what time has changed. Every take does this first, so nothing polls for it.
CREATE FUNCTION apply_due(c caller, q queues) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    was jobs;
    j jobs;
BEGIN
    IF NOT EXISTS (SELECT FROM due_jobs(c, q.id)) THEN
        RETURN;
    END IF;
    -- Or a second taker would pass these jobs over, and find the queue empty.
    PERFORM lock_for('take', q.id);
    FOR was IN SELECT * FROM jobs WHERE queue = q.id AND lease IS NOT NULL AND expiry <= c.tick
        ORDER BY expiry LIMIT 8192 FOR UPDATE SKIP LOCKED
    LOOP
        PERFORM settle_job(c, q, was, 'lapse');
    END LOOP;
    PERFORM match_keys(c, q.id, 1024);
    FOR was IN SELECT * FROM jobs WHERE (queue, state, lane) = (q.id, 'scheduled', 0) AND rank <= c.now AND unmatched IS NULL
        ORDER BY rank, id LIMIT 8192 FOR UPDATE SKIP LOCKED
    LOOP
        j := was;
        j.state := 'ready';
        -- It has been ready since it was due, however late a taker noticed.
        j.updated := j.due;
        j.due := NULL;
        PERFORM place(c, was, j);
    END LOOP;
END $$;

CREATE FUNCTION next_start(q queues) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN plus(q.last_start, nanos(q.settings->'limits'->'min_interval'));

-- The job that may start now, after the `last` of the same set if there is one. It is not locked.
CREATE FUNCTION next_job(c caller, q queues, last jobs DEFAULT NULL) RETURNS jobs LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
    most bigint := q.settings->'limits'->>'max_running';
BEGIN
    IF q.is_limited THEN
        PERFORM lock_for('take', q.id);
        q := require_queue(q.id);
    END IF;
    IF q.is_paused OR next_start(q) > c.tick THEN
        RETURN NULL;
    ELSIF most IS NOT NULL THEN
        IF most <= (SELECT count(*) FROM jobs WHERE queue = q.id AND lease IS NOT NULL) THEN
            RETURN NULL;
        END IF;
    END IF;
    IF are_ordered(q.settings->'limits') AND last.id IS NULL THEN
        IF EXISTS (SELECT FROM jobs WHERE queue = q.id AND lease IS NOT NULL) THEN
            RETURN NULL;
        END IF;
    END IF;
    j := CASE WHEN q.has_groups THEN next_among_groups(c, q, last) ELSE first_in_group(q.id, '') END;
    RETURN CASE WHEN NOT are_ordered(q.settings->'limits') THEN j WHEN NOT is_held_up(j) THEN j END;
END $$;

-- Of the jobs that were running in a crash, a pool runs one that is on its last attempt apart from the others in its process,
-- so that only the guilty one fails.
CREATE FUNCTION must_run_apart(c caller, q queues, j jobs) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM jobs other WHERE other.queue = q.id AND other.lease IS NOT NULL AND other.crashed AND other.holder = c.session
        AND (j.attempts + 1 >= attempts_allowed(q, j) OR other.attempts >= attempts_allowed(q, other)));
END $$;

-- Locks some of the next jobs: many of a plain queue, and one of a limited one.
CREATE FUNCTION lock_next_jobs(c caller, q queues, most bigint, last jobs) RETURNS SETOF jobs LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
BEGIN
    IF q.is_limited THEN
        -- No other taker is about, so a lock on this job is that of a change to it, which is soon over.
        LOOP
            j := next_job(c, q, last);
            RETURN QUERY SELECT * FROM jobs WHERE id = j.id AND state = 'ready' FOR UPDATE;
            EXIT WHEN FOUND OR j.id IS NULL;
        END LOOP;
    ELSIF NOT q.is_paused THEN
        RETURN QUERY SELECT * FROM jobs WHERE (queue, state, lane) = (q.id, 'ready', 0)
        ORDER BY rank, id LIMIT least(most, 256) FOR UPDATE SKIP LOCKED;
    END IF;
END $$;

-- The next three say what a take's `mode` means. A pop hands its job out only once that is removed, so it is blameless.
CREATE FUNCTION is_blameless(mode text) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN mode = 'blameless' OR mode = 'pop';

CREATE FUNCTION start_event(mode text) RETURNS event LANGUAGE sql IMMUTABLE
RETURN CASE WHEN mode <> 'pop' AND mode <> 'unconfirmed' AND mode <> 'in_hand' THEN 'claimed'::event END;

CREATE FUNCTION lease_end(c caller, lease numeric, mode text) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN mode = 'lease' OR mode = 'unconfirmed' THEN plus(c.tick, lease) END;

CREATE FUNCTION start_job(c caller, q queues, was jobs, mode text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    j jobs := was;
    g groups;
BEGIN
    j.state := 'running';
    j.attempts := least(j.attempts + 1, 4294967295);
    j.waited := span(j.updated, c.now);
    j.updated := c.now;
    j.progress := NULL;
    j.lease := c.request;
    j.holder := c.session;
    j.expiry := lease_end(c, q.lease, mode);
    j.is_blameless := is_blameless(mode);
    j.is_in_hand := mode = 'in_hand';
    IF j.key_until_start THEN
        PERFORM release_key(j);
        j.key := NULL;
        j.key_until_start := false;
    END IF;
    IF q.has_groups THEN
        UPDATE groups SET turn = nextval('serials'), last_start = c.tick, has_left_line = false,
            used = used + (j.is_charged IS NULL AND limits_of(q, groups) ? 'budget')::integer
        WHERE (queue, name) = (q.id, j.group_name) RETURNING * INTO g;
        j.is_charged := coalesce(j.is_charged, nullif(limits_of(q, g) ? 'budget', false));
    END IF;
    PERFORM place(c, was, j, start_event(mode));
    IF q.has_groups THEN
        IF NOT group_may_start(c, q, g) THEN
            PERFORM park(c, q, g);
        END IF;
    END IF;
    IF q.settings->'limits'->'min_interval' <> 'null' THEN
        UPDATE queues SET last_start = c.tick WHERE id = q.id;
    END IF;
END $$;

-- As `CutOff`, for a job that has used so many attempts.
CREATE FUNCTION cut_off(j jobs, attempts_used bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN NOT j.crashed THEN -2 WHEN j.crashed_again THEN attempts_used ELSE -1 END;

-- Returns the ids of the jobs that it started. With `last`, they join the set which that running job ends.
CREATE FUNCTION start_jobs(c caller, queue_id bigint, mode text, most bigint, most_bytes bigint, as_set boolean, last jobs)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    q queues := require_queue(queue_id);
    j jobs;
    taken bigint[] := '{}';
BEGIN
    IF NOT EXISTS (SELECT FROM sessions WHERE id = c.session) THEN
        PERFORM refuse('session_ended');
    END IF;
    PERFORM apply_due(c, q);
    q := queue_to_take_from(q.id);
    IF q.is_limited THEN
        PERFORM lock_for('take', q.id);
    END IF;
    c := with_time_now(c);
    -- So that a pause stays over if the clock is set back.
    IF q.has_groups THEN
        UPDATE groups SET paused_until = NULL, is_parked = false WHERE queue = q.id AND paused_until <= c.now;
    END IF;
    <<filling>>
    WHILE cardinality(taken) < most LOOP
        -- The jobs of a pool's take go to several workers, so they are no set.
        FOR j IN SELECT * FROM lock_next_jobs(c, q, most - cardinality(taken), CASE WHEN mode NOT IN ('pool', 'blameless') THEN last END)
        LOOP
            IF expiry_of(q, j) <= c.now THEN
                PERFORM expire_from(c, q, j);
                CONTINUE filling;
            END IF;
            -- Outside a set, a job that was running in a crash goes alone. So if it kills again, it costs no other an attempt.
            EXIT filling WHEN last.id IS NOT NULL AND (j.bytes > most_bytes
                OR CASE WHEN as_set THEN cut_off(j, j.attempts) <> cut_off(last, last.attempts - 1) ELSE j.crashed END);
            EXIT filling WHEN j.crashed AND mode = 'pool' AND must_run_apart(c, q, j);
            PERFORM start_job(c, q, j, mode);
            taken := taken || j.id;
            most_bytes := most_bytes - j.bytes;
            last := j;
            last.attempts := j.attempts + 1;
            EXIT filling WHEN j.crashed AND NOT as_set OR cardinality(taken) = most;
        END LOOP;
        EXIT WHEN NOT FOUND;
    END LOOP;
    RETURN taken;
END $$;

-- A job that has just started, without the columns that say nothing if it has no options and no past. Most have neither.
CREATE FUNCTION started_row(j jobs) RETURNS json LANGUAGE sql STABLE
RETURN CASE WHEN j.errors = '{}' AND j.group_name = '' AND NOT (j.linked OR j.crashed)
        AND num_nonnulls(j.max_attempts, j.backoff, j.time_limit, j.for_handler, j.key, j.started, j.batch, j.expires_at, j.is_compressed) = 0
    THEN row_to_json((j.id, j.queue, j.state, j.score, j.created, j.updated, j.attempts, j.shape, j.lease)::bare_job)
    ELSE row_to_json(j) END;

-- The commonest take, of one small and plain job. It gives NULL unless `start_jobs` would start just this one.
CREATE FUNCTION take_one(c caller, queue_id bigint, mode text) RETURNS shown_job LANGUAGE plpgsql AS $$
DECLARE
    q record;
    j jobs;
BEGIN
    SELECT version, lease INTO q FROM queues WHERE id = queue_id AND NOT is_limited AND NOT is_paused
        AND NOT settings ? 'expire_after'
        AND EXISTS (SELECT FROM sessions WHERE id = c.session) AND NOT EXISTS (SELECT FROM pending_changes(c, queue_id));
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    j.expiry := lease_end(c, q.lease, mode);
    UPDATE jobs SET state = 'running', rank = 0, attempts = 1, waited = span(updated, c.now), updated = c.now, progress = NULL,
        lease = c.request, holder = c.session, expiry = j.expiry, is_blameless = is_blameless(mode), is_in_hand = mode = 'in_hand'
    WHERE id = (
        SELECT id FROM jobs WHERE (queue, state, lane) = (queue_id, 'ready', 0) ORDER BY rank, id LIMIT 1 FOR UPDATE SKIP LOCKED)
        AND attempts = 0 AND errors = '{}' AND NOT crashed AND key IS NULL AND expires_at IS NULL AND bytes < 30000
    RETURNING * INTO j;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    INSERT INTO moves (queue, job, batch, at, from_state, from_shelf, from_bytes, to_state, to_shelf, to_bytes, event, attempt, took)
    VALUES (queue_id, j.id, j.batch, c.now, 'ready', 'none', j.bytes, 'running', 'none', j.bytes, start_event(mode), 1, j.waited);
    RETURN (row_to_json(j), (SELECT payload FROM bodies WHERE job = j.id), NULL::bytea, q.version, NULL::bytea, NULL::bytea);
END $$;

-- It sees what has committed since its caller's statement began. A job may have been replaced between that and its lock.
CREATE FUNCTION latest_payload(job_id bigint) RETURNS bytea LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN (SELECT payload FROM bodies WHERE job = job_id);
END $$;

-- `mode` is 'pop', 'lease', 'unconfirmed', 'held', 'blameless', 'in_hand' or 'pool'.
--
-- The server commits only once it has sent the answer, and a frozen client reads none. So the answer must fit a socket's
-- buffer. A row without its job tells the client to read them all with `jobs_of_take`.
CREATE FUNCTION take(
    c caller, queue_id bigint, mode text, most bigint, most_bytes bigint,
    as_set boolean DEFAULT false, last_id bigint DEFAULT NULL, last_lease bigint DEFAULT NULL
) RETURNS SETOF shown_job LANGUAGE plpgsql AS $$
DECLARE
    room_each CONSTANT bigint := 32768 / most;
    answer jsonb;
    one shown_job;
    last jobs;
BEGIN
    IF last_id IS NOT NULL THEN
        SELECT * INTO last FROM jobs WHERE id = last_id AND lease IS NOT DISTINCT FROM last_lease;
        -- Once its last job is lost, another taker may have gone on with the order.
        IF NOT FOUND THEN
            RETURN;
        END IF;
    ELSIF most = 1 THEN
        one := take_one(c, queue_id, mode);
        IF one.version IS NOT NULL THEN
            answer := keep_answer(c.session, c.slot, c.request, 'true');
            RETURN NEXT one;
            RETURN;
        END IF;
    END IF;
    -- The common case in one statement, as in `plain.sql`. It starts no job unless `start_jobs` would start just these.
    RETURN QUERY WITH q AS (
        SELECT version, lease_end(c, lease, mode) AS lease_end FROM queues WHERE id = queue_id AND NOT is_limited AND NOT is_paused
            AND NOT settings ? 'expire_after' AND last.crashed IS NOT TRUE
            AND EXISTS (SELECT FROM sessions WHERE id = c.session) AND NOT EXISTS (SELECT FROM pending_changes(c, queue_id))),
    started AS (
        UPDATE jobs j SET state = 'running', rank = 0, attempts = least(attempts + 1, 4294967295), waited = span(updated, c.now),
            updated = c.now, progress = NULL, lease = c.request, holder = c.session, expiry = (SELECT lease_end FROM q),
            is_blameless = is_blameless(mode), is_in_hand = mode = 'in_hand'
        WHERE id = ANY ((
            SELECT array_agg(id) FROM (
                SELECT id, bytes, crashed OR key_until_start OR expires_at <= c.now AS is_special FROM jobs
                WHERE (queue, state, lane) = (queue_id, 'ready', 0) AND EXISTS (SELECT FROM q)
                ORDER BY rank, id LIMIT most FOR UPDATE SKIP LOCKED) next_jobs
            HAVING bool_or(is_special) IS NOT TRUE AND sum(bytes) <= most_bytes)::bigint[])
        RETURNING id, score, batch, bytes, attempts, waited, CASE WHEN bytes + 512 < room_each THEN row_to_json(j) END AS job),
    moved AS (
        INSERT INTO moves (queue, job, batch, at, from_state, from_shelf, from_bytes, to_state, to_shelf, to_bytes, event, attempt, took)
        SELECT queue_id, id, batch, c.now, 'ready', 'none', bytes, 'running', 'none', bytes, start_event(mode), attempts, waited
        FROM started)
    SELECT CASE WHEN fits THEN job END, CASE WHEN fits THEN latest_payload(id) END, NULL::bytea,
        (SELECT version FROM q), NULL::bytea, NULL::bytea
    FROM (SELECT *, octet_length(job::text) + bytes <= room_each AS fits FROM started) sized ORDER BY score, id LIMIT 64;
    IF FOUND THEN
        answer := keep_answer(c.session, c.slot, c.request, 'true');
    ELSE
        answer := keep_answer(c.session, c.slot, c.request, to_jsonb(start_jobs(c, queue_id, mode, most, most_bytes, as_set, last)));
        IF (SELECT sum(bytes + 1024 + 2 * (coalesce(length(key), 0) + length(errors::text))) FROM jobs
            WHERE id = ANY (ARRAY(SELECT jsonb_array_elements_text(answer)::bigint))) > 32768 THEN
            RETURN NEXT NULL;
        ELSE
            RETURN QUERY SELECT * FROM jobs_taken(c, answer);
        END IF;
    END IF;
END $$;

-- The jobs of the caller's request, which has committed, in their order. A take of the common case has not listed them.
CREATE FUNCTION jobs_of_take(c caller, queue_id bigint) RETURNS SETOF shown_job LANGUAGE plpgsql AS $$
DECLARE
    listed jsonb := (SELECT answer FROM receipts WHERE (session, slot, request) = (c.session, c.slot, c.request));
BEGIN
    IF listed = 'true' THEN
        RETURN QUERY SELECT started_row(j), (SELECT payload FROM bodies b WHERE b.job = j.id), NULL::bytea,
            (SELECT version FROM queues WHERE id = queue_id), NULL::bytea, NULL::bytea
        FROM jobs j WHERE queue = queue_id AND lease IS NOT NULL AND lease = c.request AND holder = c.session
            AND EXISTS (SELECT FROM queues WHERE id = queue_id) ORDER BY score, id;
    ELSE
        RETURN QUERY SELECT * FROM jobs_taken(c, listed);
    END IF;
END $$;

CREATE FUNCTION jobs_taken(c caller, job_ids jsonb) RETURNS SETOF shown_job LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT s.* FROM jsonb_array_elements_text(job_ids) job_id,
        LATERAL (SELECT j FROM jobs j WHERE id = job_id::bigint OFFSET 0) held, shown(held.j) s
    WHERE (held.j).lease = c.request;
END $$;

-- In how many nanoseconds time alone could let a job start.
CREATE FUNCTION next_alarm(c caller, q queues) RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
    RETURN least(
        (SELECT min(rank) FROM jobs WHERE (queue, state, lane) = (q.id, 'scheduled', 0))::numeric - c.now,
        (SELECT min(expiry) FROM jobs WHERE queue = q.id AND lease IS NOT NULL)::numeric - c.tick,
        CASE WHEN next_start(q) > c.tick THEN next_start(q)::numeric - c.tick END,
        (SELECT min(wakes_at) FROM groups WHERE queue = q.id AND is_parked AND wakes_at > c.tick)::numeric - c.tick);
END $$;

-- As `PoolEnd::WhenIdle`.
CREATE FUNCTION has_nothing_for_now(c caller, q queues) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM jobs WHERE (queue, state) = (q.id, 'running') AND (is_in_hand AND holder = c.session) IS NOT TRUE)
        AND NOT EXISTS (SELECT FROM jobs WHERE queue = q.id AND in_backoff) AND NOT EXISTS (SELECT FROM due_jobs(c, q.id))
        AND NOT has_job_within_budget(q);
END $$;

-- What a waiter needs to know of each of these queues that still exists.
CREATE FUNCTION outlooks(c caller, queue_ids bigint[], for_pool boolean) RETURNS jsonb[] LANGUAGE plpgsql AS $$
DECLARE
    q queues;
    j jobs;
    with_work bigint[] := '{}';
BEGIN
    PERFORM commit_lazily();
    FOR q IN SELECT * FROM queues WHERE id = ANY (queue_ids) ORDER BY id LOOP
        PERFORM apply_due(c, q);
        q := queue_to_take_from(q.id);
        j := next_job(c, q);
        -- One slice. If more have expired, the take that this leads to removes them.
        IF expiry_of(q, j) <= c.now THEN
            PERFORM expire_from(c, q, j);
            j := next_job(c, q);
        END IF;
        IF j.id IS NOT NULL AND NOT (for_pool AND j.crashed AND must_run_apart(c, q, j)) THEN
            with_work := with_work || q.id;
        END IF;
    END LOOP;
    -- One statement, so that queues which feed each other are not seen finished one after the other.
    RETURN ARRAY(
        SELECT jsonb_build_object(
            'queue', x.id, 'has_work', has_work, 'is_finished', NOT has_work AND is_finished(x.id, c.session),
            'is_idle', for_pool AND NOT has_work AND has_nothing_for_now(c, x), 'is_closed', is_closed(x.id),
            'has_senders', has_signal(x.id, 'sender'),
            'has_receivers', has_signal(x.id, 'receiver'),
            'is_full', when_full(x) <> 'drop_oldest' AND is_full(x),
            'alarm', CASE WHEN NOT has_work THEN as_duration(next_alarm(c, x)) END)
        FROM queues x, LATERAL (SELECT x.id = ANY (with_work)) known (has_work)
        WHERE x.id = ANY (queue_ids));
END $$;

-- How much longer a set is to wait for more jobs, as in `linger.rs`. NULL if it is to be taken now.
CREATE FUNCTION linger_left(c caller, queue_id bigint, most bigint, most_bytes bigint, linger jsonb, as_receiver boolean)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    q queues := queue_to_take_from(queue_id);
    first jobs;
    ready record;
    ends bigint;
BEGIN
    PERFORM commit_lazily();
    SELECT sum(jobs) AS jobs, sum(bytes) AS bytes INTO ready FROM queue_counts WHERE queue = q.id AND state = 'ready';
    IF ready.jobs >= most OR ready.bytes >= most_bytes OR is_closed(q.id) OR as_receiver AND NOT has_signal(q.id, 'sender')
        OR cap_in_the_way(q, 1, stored_bytes(1, coalesce(div(ready.bytes, nullif(ready.jobs, 0)), 0)), 0) IS NOT NULL
        OR EXISTS (SELECT FROM line WHERE queue = q.id)
    THEN
        RETURN NULL;
    END IF;
    first := next_job(c, q);
    ends := plus(first.updated, least(nanos(linger), div(expiry_of(q, first)::numeric - first.updated, 2)));
    RETURN CASE WHEN first.attempts = 0 AND first.updated <= c.now AND ends > c.now THEN as_duration(ends::numeric - c.now) END;
END $$;

-- 'received', 'waiting' or 'disconnected', for the message of a rendezvous. With `gives_up`, or once no receiver
-- is left, it removes one that was not received.
CREATE FUNCTION hand_over(c caller, queue_id bigint, job_id bigint, gives_up boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
    has_receivers boolean := has_signal((require_queue(queue_id)).id, 'receiver');
BEGIN
    SELECT * INTO j FROM jobs WHERE id = job_id AND state = 'ready' AND attempts = 0 FOR UPDATE;
    IF NOT FOUND THEN
        RETURN 'received';
    ELSIF gives_up OR NOT has_receivers THEN
        PERFORM discard(c, j, 'cancelled');
    END IF;
    RETURN CASE WHEN has_receivers THEN 'waiting' ELSE 'disconnected' END;
END $$;

CREATE FUNCTION is_handed_over(c caller, queue_id bigint, job_id bigint) RETURNS boolean LANGUAGE sql
RETURN NOT (has_signal(queue_id, 'receiver')
    AND EXISTS (SELECT FROM jobs WHERE id = job_id AND state = 'ready' AND attempts = 0));
