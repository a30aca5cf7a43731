-- Removing jobs that have expired. A take looks at each job that it starts, and `tidy` removes the rest.

CREATE FUNCTION expiry_of(q queues, j jobs) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN coalesce(j.expires_at, plus(j.created, nanos(q.settings->'expire_after')));

-- The caller has locked them, and none is running.
CREATE FUNCTION remove_unstarted(c caller, row_ids tid[], why event) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_heard CONSTANT boolean := EXISTS (SELECT FROM sessions WHERE wants_events);
BEGIN
    PERFORM discard(c, j, 'cancelled', why) FROM jobs j
    WHERE ctid = ANY (row_ids) AND (is_heard OR key IS NOT NULL OR linked OR batch IS NOT NULL OR keeps_place
        OR successor IS NOT NULL);
    WITH removed AS (DELETE FROM jobs WHERE ctid = ANY (row_ids) RETURNING queue, id, state, bytes, group_name),
    old_bodies AS (DELETE FROM bodies WHERE job = ANY (ARRAY(SELECT id FROM removed)))
    INSERT INTO moves (queue, at, from_state, from_shelf, from_bytes, jobs, event, group_name)
    SELECT queue, c.now, state, 'none', sum(bytes), count(*), why, CASE WHEN state = 'ready' THEN nullif(group_name, '') END
    FROM removed GROUP BY 1, 3, 8;
END $$;

-- Removes a slice of the expired jobs from `first` on in its lane and rank, where they are in push order. Returns how many.
CREATE FUNCTION expire_from(c caller, q queues, first jobs) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    row_ids tid[];
    most integer := 16;
BEGIN
    -- Mostly few have expired, and then few are read.
    LOOP
        row_ids := ARRAY(SELECT row_id FROM (
            SELECT ctid AS row_id, expiry_of(q, j) AS expiry FROM jobs j
            WHERE (queue, state, lane) = (q.id, first.state, first.lane) AND (rank, id) >= (first.rank, first.id) AND rank <= first.rank
            ORDER BY rank, id LIMIT most) next_jobs WHERE expiry <= c.now);
        EXIT WHEN cardinality(row_ids) < most OR most > 4096;
        most := 8 * most;
    END LOOP;
    row_ids := ARRAY(SELECT ctid FROM jobs WHERE ctid = ANY (row_ids) AND lease IS NULL FOR UPDATE SKIP LOCKED);
    PERFORM remove_unstarted(c, row_ids, 'expired');
    RETURN cardinality(row_ids);
END $$;

-- A slice of the jobs that have an expiry of their own. Returns whether that was all.
CREATE FUNCTION apply_own_expiries(c caller) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 8192;
    row_ids tid[] := ARRAY(
        SELECT ctid FROM jobs WHERE expires_at <= c.now AND shelf = 'none' AND lease IS NULL LIMIT most FOR UPDATE SKIP LOCKED);
BEGIN
    PERFORM remove_unstarted(c, row_ids, 'expired') WHERE row_ids <> '{}';
    RETURN cardinality(row_ids) < most;
END $$;

-- A slice of those that expire by the queue's time. Returns whether that was all.
CREATE FUNCTION apply_expiry(c caller, q queues, has_new_settings boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 8192;
    after CONSTANT numeric := nanos(q.settings->'expire_after');
    kept counts;
    first jobs;
    row_ids tid[];
    next_time bigint;
    is_done boolean := true;
BEGIN
    FOR kept IN SELECT * FROM counts WHERE queue = q.id AND shelf = 'none' AND state <> 'running' LOOP
        next_time := NULL;
        SELECT * INTO first FROM jobs WHERE (queue, state) = (q.id, kept.state) ORDER BY lane, rank, id LIMIT 1;
        IF after IS NULL OR first.id IS NULL THEN
            -- Nothing here can expire.
        ELSIF first.expires_at IS NULL AND NOT EXISTS (
            SELECT FROM jobs WHERE (queue, state) = (q.id, kept.state) AND (lane, rank) > (first.lane, first.rank))
        THEN
            -- They are all in push order, so only the first counts.
            next_time := expiry_of(q, first);
            IF next_time <= c.now THEN
                is_done := expire_from(c, q, first) = 0 AND is_done;
            END IF;
        ELSIF kept.jobs > 1024 AND kept.expiry > c.now AND NOT has_new_settings THEN
            CONTINUE;
        ELSE
            row_ids := ARRAY(
                SELECT ctid FROM jobs j WHERE (queue, state) = (q.id, kept.state) AND expiry_of(q, j) <= c.now
                LIMIT most FOR UPDATE SKIP LOCKED);
            PERFORM remove_unstarted(c, row_ids, 'expired');
            is_done := is_done AND cardinality(row_ids) < most;
            -- That has read them all, so a large queue gets a rest of 50 µs for each job.
            next_time := CASE WHEN cardinality(row_ids) = most THEN c.now ELSE greatest(
                (SELECT plus(least(min(created), c.now), after) FROM jobs WHERE (queue, state) = (q.id, kept.state) AND expires_at IS NULL),
                plus(c.now, 50000 * greatest(kept.jobs - 1024, 0))) END;
        END IF;
        UPDATE counts SET expiry = next_time WHERE (queue, state, shelf) = (q.id, kept.state, 'none') AND expiry IS DISTINCT FROM next_time;
    END LOOP;
    RETURN is_done;
END $$;
