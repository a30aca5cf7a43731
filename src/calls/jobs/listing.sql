-- Reading jobs.

-- `version` is that of its queue's definition.
CREATE TYPE shown_job AS (job json, payload bytea, result bytea, version bigint, batch_name bytea, worker bytea);

-- Nothing for a job whose queue is deleted.
CREATE FUNCTION shown(j jobs) RETURNS SETOF shown_job LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT row_to_json(j), b.payload, b.result, q.version,
        (SELECT name FROM batches WHERE id = j.batch), (SELECT name FROM sessions WHERE id = j.holder)
    FROM queues q, bodies b WHERE q.id = j.queue AND b.job = j.id;
END $$;

-- As many of them as fit a page, and at least one.
CREATE FUNCTION shown_page(candidates jobs[]) RETURNS SETOF shown_job LANGUAGE plpgsql STABLE AS $$
DECLARE
    j jobs;
    room bigint := 4 << 20;
BEGIN
    FOREACH j IN ARRAY candidates LOOP
        RETURN QUERY SELECT * FROM shown(j);
        room := room - j.bytes;
        EXIT WHEN room < 0;
    END LOOP;
END $$;

CREATE FUNCTION job_by_id(c caller, job_id bigint) RETURNS SETOF shown_job LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT s.* FROM jobs j, shown(j) s WHERE j.id = job_id;
END $$;

-- From now on, retention leaves this session a copy of the job.
CREATE FUNCTION await_job(c caller, job_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM commit_lazily();
    INSERT INTO awaited (session, job) SELECT id, job_id FROM sessions WHERE id = c.session FOR KEY SHARE ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION awaited_copy(c caller, job_id bigint) RETURNS SETOF shown_job LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT job_row, payload, result, q.version, NULL::bytea, NULL::bytea
    FROM awaited JOIN queues q ON q.id = (job_row->>'queue')::bigint WHERE (session, job) = (c.session, job_id);
END $$;

-- Forgets the jobs that this session has waited for, but for these.
CREATE FUNCTION stop_awaiting(c caller, staying bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM commit_lazily();
    DELETE FROM awaited WHERE session = c.session AND job <> ALL (staying);
END $$;

-- The place is the one to go on after.
CREATE FUNCTION page(
    c caller, queue_id bigint, of_state text, at_lane bigint, at_rank bigint, at_id bigint, is_reversed boolean, most bigint
) RETURNS SETOF shown_job LANGUAGE plpgsql AS $$
DECLARE
    wanted state := of_state;
BEGIN
    IF (require_queue(queue_id)).has_groups AND wanted = 'running' THEN
        -- The index has them by group, and they are listed by id. An id of 0 is either end.
        RETURN QUERY SELECT * FROM shown_page(ARRAY(
            SELECT j FROM jobs j WHERE queue = queue_id AND state = wanted AND (at_id = 0 OR id <> at_id AND (id < at_id) = is_reversed)
            ORDER BY CASE WHEN is_reversed THEN -id ELSE id END LIMIT most));
    ELSIF is_reversed THEN
        RETURN QUERY SELECT * FROM shown_page(ARRAY(
            SELECT j FROM jobs j WHERE queue = queue_id AND state = wanted AND (lane, rank, id) < (at_lane, at_rank, at_id)
            ORDER BY lane DESC, rank DESC, id DESC LIMIT most));
    ELSE
        RETURN QUERY SELECT * FROM shown_page(ARRAY(
            SELECT j FROM jobs j WHERE queue = queue_id AND state = wanted AND (lane, rank, id) > (at_lane, at_rank, at_id)
            ORDER BY lane, rank, id LIMIT most));
    END IF;
END $$;

CREATE FUNCTION has_ended(c caller, node bigint) RETURNS boolean LANGUAGE sql
RETURN coalesce(
    (SELECT j.shelf <> 'none' FROM jobs j JOIN queues q ON q.id = j.queue WHERE j.id = node),
    (SELECT batch_outcome(b) <> 'pending' FROM batches b WHERE id = node), true);
