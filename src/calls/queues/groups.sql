-- Whose turn it is among a queue's groups. Whoever changes `groups` has the queue's lock 'take'.

CREATE FUNCTION limits_of(q queues, g groups) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN q.settings->'group_limits' || jsonb_strip_nulls(coalesce(g.limits, '{}'));

CREATE FUNCTION throttle_end(q queues, g groups) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN greatest(plus(g.last_start, nanos(limits_of(q, g)->'min_interval')), g.cools_until);

-- As `CoolDown::rest`, or NULL without one.
CREATE FUNCTION rest_after(cool_down jsonb, took bigint) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN least(greatest(round(took * (cool_down->'times')::numeric), nanos(cool_down->'min')), nanos(cool_down->'max'));

CREATE FUNCTION is_spent(q queues, g groups) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (coalesce(g.used, 0) >= (limits_of(q, g)->'budget')::numeric) IS TRUE;

CREATE FUNCTION running_in(g groups) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT count(*) FROM jobs WHERE (queue, state, lane, group_name) = (g.queue, 'running', lane_of(g.name), g.name));
END $$;

CREATE FUNCTION is_within_limits(c caller, q queues, g groups) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    most bigint := limits_of(q, g)->>'max_running';
BEGIN
    -- A job may have ended since the arrivals were admitted.
    IF limits_of(q, g) ? 'cool_down' THEN
        IF EXISTS (SELECT FROM arrivals WHERE (queue, name) = (q.id, g.name) AND cools_until > c.tick) THEN
            RETURN false;
        END IF;
    END IF;
    RETURN (g.paused_until > c.now OR throttle_end(q, g) > c.tick) IS NOT TRUE AND (most IS NULL OR running_in(g) < most);
END $$;

CREATE FUNCTION first_in_group(queue_id bigint, the_group bytea) RETURNS jobs LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT j FROM jobs j WHERE (queue, state, lane, group_name) = (queue_id, 'ready', lane_of(the_group), the_group)
        ORDER BY rank, id LIMIT 1);
END $$;

-- The first that its budget allows.
CREATE FUNCTION next_in_group(q queues, g groups) RETURNS jobs LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT is_spent(q, g) THEN
        RETURN first_in_group(q.id, g.name);
    END IF;
    RETURN (SELECT j FROM jobs j WHERE (queue, group_name) = (q.id, g.name) AND is_charged AND state = 'ready' ORDER BY score, id LIMIT 1);
END $$;

-- Whether any job is ready that no spent budget holds back.
CREATE FUNCTION has_job_within_budget(q queues) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM jobs WHERE (queue, state) = (q.id, 'ready')) AND (
        NOT q.has_groups OR EXISTS (SELECT FROM arrivals WHERE queue = q.id AND score IS NOT NULL)
        OR EXISTS (SELECT FROM groups g WHERE queue = q.id AND floor IS NOT NULL AND (next_in_group(q, g)).id IS NOT NULL));
END $$;

CREATE FUNCTION group_may_start(c caller, q queues, g groups) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF are_ordered(limits_of(q, g)) THEN
        IF running_in(g) > 0 OR is_held_up_in_group(next_in_group(q, g)) THEN
            RETURN false;
        END IF;
    END IF;
    RETURN is_within_limits(c, q, g);
END $$;

-- The jobs that the queue has so far are in no group, and are first in line.
CREATE FUNCTION enable_groups(queue_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE queues SET has_groups = true WHERE id = queue_id AND NOT has_groups;
    IF FOUND THEN
        INSERT INTO groups (queue, name, floor) VALUES (queue_id, '', -9223372036854775808) ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- Whether nothing depends on its last start any more. A new interval then counts from its next one.
CREATE FUNCTION is_idle(c caller, q queues, g groups) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN g.has_left_line AND (throttle_end(q, g) > c.tick) IS NOT TRUE AND running_in(g) = 0;
END $$;

-- Lowers the floors to the jobs that have arrived. A group that was empty joins the back of the line.
CREATE FUNCTION admit_arrivals(queue_id bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- A push without a group leaves no arrival if it began before the queue had groups.
    plain jobs := first_in_group(queue_id, '');
BEGIN
    -- A job that arrives may stand before a kept place.
    UPDATE groups SET is_parked = false WHERE queue = queue_id AND is_parked IS NOT FALSE AND name = ANY (ARRAY(
        SELECT name FROM arrivals a WHERE queue = queue_id
            AND EXISTS (SELECT FROM jobs WHERE (queue, group_name) = (queue_id, a.name) AND keeps_place OFFSET 0)));
    WITH stopped AS (DELETE FROM arrivals WHERE queue = queue_id AND score IS NULL RETURNING name, serial, cools_until)
    INSERT INTO groups AS g (queue, name, cools_until)
    SELECT DISTINCT ON (name) queue_id, name, cools_until FROM stopped ORDER BY name, cools_until IS NULL, serial DESC
    ON CONFLICT (queue, name) DO UPDATE SET is_parked = false, cools_until = coalesce(excluded.cools_until, g.cools_until)
    WHERE g.is_parked OR excluded.cools_until IS NOT NULL;

    WITH arrived AS (DELETE FROM arrivals WHERE queue = queue_id AND score IS NOT NULL RETURNING name, score, serial),
    by_group AS (
        SELECT name, min(score) AS score FROM (
            TABLE arrived UNION ALL SELECT '', plain.score, NULL WHERE plain.id IS NOT NULL) everything
        GROUP BY name ORDER BY min(serial))
    INSERT INTO groups AS g (queue, name, floor, turn)
    SELECT queue_id, name, score, nextval('serials') FROM by_group
    WHERE NOT EXISTS (SELECT FROM groups known WHERE (known.queue, known.name) = (queue_id, by_group.name)
        AND known.floor <= by_group.score OFFSET 0)
    ON CONFLICT (queue, name) DO UPDATE
    SET floor = excluded.floor, turn = CASE WHEN g.floor IS NULL THEN excluded.turn ELSE g.turn END,
        is_parked = g.is_parked AND g.floor IS NOT NULL;
END $$;

-- For a group that may not start a job. That of the jobs without one is parked only for a time, since those which were
-- running when the queue got its groups may end unnoted.
CREATE FUNCTION park(c caller, q queues, g groups) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    g.wakes_at := nullif(greatest(
        c.tick, throttle_end(q, g), CASE WHEN g.paused_until > c.now THEN plus(c.tick, span(c.now, g.paused_until)) END), c.tick);
    UPDATE groups SET is_parked = true, wakes_at = g.wakes_at
    WHERE (queue, name) = (q.id, g.name) AND (g.name <> '' OR g.wakes_at IS NOT NULL);
END $$;

-- A floor may be too low. That is put right when its group's turn comes, so removing a job needs no bookkeeping.
CREATE FUNCTION next_in_turn(c caller, q queues) RETURNS jobs LANGUAGE plpgsql AS $$
DECLARE
    g groups;
    j jobs;
    is_plain_full boolean := false;
    -- It goes on from here, since the index keeps the groups that this call has parked.
    from_floor bigint := -9223372036854775808;
    from_turn bigint := 0;
BEGIN
    PERFORM admit_arrivals(q.id);
    UPDATE groups SET is_parked = false WHERE queue = q.id AND is_parked AND wakes_at <= c.tick;
    UPDATE groups SET is_parked = false WHERE queue = q.id AND paused_until <= c.now AND is_parked IS NOT FALSE;
    LOOP
        SELECT * INTO g FROM groups WHERE queue = q.id AND NOT is_parked AND floor IS NOT NULL
            AND (floor, turn) >= (from_floor, from_turn) AND NOT (is_plain_full AND name = '')
        ORDER BY floor, turn LIMIT 1;
        IF NOT FOUND THEN
            RETURN NULL;
        END IF;
        from_floor := g.floor;
        from_turn := g.turn;
        IF NOT group_may_start(c, q, g) THEN
            is_plain_full := is_plain_full OR g.name = '';
            PERFORM park(c, q, g);
            CONTINUE;
        END IF;
        j := next_in_group(q, g);
        IF j.score = g.floor THEN
            RETURN j;
        END IF;
        from_floor := least(from_floor, j.score);
        UPDATE groups SET floor = j.score, has_left_line = has_left_line OR j.id IS NULL WHERE (queue, name) = (q.id, g.name);
    END LOOP;
END $$;

-- In an ordered queue the groups take no turns, and the oldest job goes first. This reads each group that has jobs.
CREATE FUNCTION next_by_age(c caller, q queues) RETURNS jobs LANGUAGE plpgsql AS $$
BEGIN
    PERFORM admit_arrivals(q.id);
    UPDATE groups SET floor = NULL, has_left_line = true, is_parked = false
    WHERE queue = q.id AND floor IS NOT NULL AND (first_in_group(q.id, name)).id IS NULL;
    RETURN (SELECT j FROM groups g, next_in_group(q, g) j
        WHERE g.queue = q.id AND g.floor IS NOT NULL AND j.id IS NOT NULL AND group_may_start(c, q, g) ORDER BY j.score, j.id LIMIT 1);
END $$;

-- `last` is the job that the same set has started last, if any. If its group is ordered, only that set can take the group's
-- next job, so it goes on there.
CREATE FUNCTION next_among_groups(c caller, q queues, last jobs) RETURNS jobs LANGUAGE plpgsql AS $$
DECLARE
    by_age CONSTANT boolean := are_ordered(q.settings->'limits');
    j jobs := CASE WHEN by_age THEN next_by_age(c, q) ELSE next_in_turn(c, q) END;
    g groups;
    own jobs;
BEGIN
    IF last.id IS NOT NULL THEN
        SELECT * INTO g FROM groups WHERE (queue, name) = (q.id, last.group_name);
        IF are_ordered(limits_of(q, g)) AND is_within_limits(c, q, g) AND NOT is_spent(q, g) THEN
            own := first_in_group(q.id, g.name);
            IF own.id IS NOT NULL AND NOT is_held_up_in_group(own)
                AND (own.score < j.score OR own.score = j.score AND (own.id < j.id OR NOT by_age)) IS NOT FALSE THEN
                RETURN own;
            END IF;
        END IF;
    END IF;
    RETURN j;
END $$;

-- It keeps what is not named: `change` has 'limits' or 'paused_until', and in an import also 'used'.
CREATE FUNCTION change_group(c caller, queue_id bigint, the_group bytea, change jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    q queues;
BEGIN
    PERFORM lock_for('take', queue_id);
    q := require_queue(queue_id);
    PERFORM enable_groups(queue_id);
    PERFORM admit_arrivals(queue_id) WHERE q.has_groups;
    INSERT INTO groups (queue, name) VALUES (queue_id, the_group) ON CONFLICT DO NOTHING;
    UPDATE groups g SET is_parked = false, used = coalesce((change->'used')::numeric, used),
        floor = CASE WHEN is_spent(q, g) THEN -9223372036854775808 ELSE floor END,
        last_start = CASE WHEN NOT is_idle(c, q, g) THEN last_start END,
        limits = CASE WHEN change ? 'limits' THEN nullif(jsonb_strip_nulls(change->'limits'), '{}') ELSE limits END,
        paused_until = CASE WHEN change ? 'paused_until' THEN (change->>'paused_until')::bigint ELSE paused_until END
    WHERE (queue, name) = (queue_id, the_group);
    UPDATE groups g SET cools_until = NULL
    WHERE (queue, name) = (queue_id, the_group) AND cools_until IS NOT NULL AND NOT limits_of(q, g) ? 'cool_down';
END $$;

CREATE FUNCTION rule_of(g groups) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object('name', g.name, 'limits', coalesce(g.limits, '{}'), 'paused_until', g.paused_until, 'used', g.used);

CREATE FUNCTION group_rule(c caller, queue_id bigint, the_group bytea) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(queue_id);
    RETURN (SELECT rule_of(g) FROM groups g WHERE (queue, name) = (queue_id, the_group));
END $$;

CREATE FUNCTION backlog_in(g groups) RETURNS numeric LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF g.name <> '' THEN
        RETURN (SELECT coalesce(sum(jobs), 0) FROM group_backlogs WHERE (queue, name) = (g.queue, g.name));
    END IF;
    RETURN (SELECT coalesce(sum(jobs), 0) FROM queue_counts WHERE queue = g.queue AND state = 'ready')
        - (SELECT coalesce(sum(jobs), 0) FROM group_backlogs WHERE queue = g.queue);
END $$;

CREATE FUNCTION status_of_group(c caller, q queues, g groups) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN jsonb_build_object(
        'name', g.name, 'running', running_in(g), 'backlog', backlog_in(g), 'used', coalesce(g.used, 0), 'limits', limits_of(q, g),
        'held_up_by', CASE WHEN are_ordered(limits_of(q, g)) THEN (
            SELECT min(id + 0) FROM jobs WHERE (queue, group_name) = (q.id, g.name) AND keeps_place AND shelf <> 'none') END,
        'throttled_for', CASE WHEN throttle_end(q, g) > c.tick THEN as_duration(throttle_end(q, g)::numeric - c.tick) END,
        'paused_until', CASE WHEN g.paused_until > c.now THEN g.paused_until END);
END $$;

CREATE FUNCTION group_status(c caller, queue_id bigint, the_group bytea) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    g groups;
BEGIN
    SELECT * INTO g FROM groups WHERE (queue, name) = (queue_id, the_group);
    g.queue := queue_id;
    g.name := the_group;
    RETURN status_of_group(c, require_queue(queue_id), g);
END $$;

-- As they will be once the arrivals are admitted, which a reader cannot do for another client.
CREATE FUNCTION groups_with_arrivals(queue_id bigint) RETURNS SETOF groups LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM groups WHERE queue = queue_id
        AND (floor IS NOT NULL OR name NOT IN (SELECT name FROM arrivals WHERE queue = queue_id AND score IS NOT NULL));
    RETURN QUERY SELECT arrived.*
    FROM (SELECT name, min(score) AS score FROM arrivals WHERE queue = queue_id AND score IS NOT NULL GROUP BY 1) a
        LEFT JOIN groups g ON (g.queue, g.name) = (queue_id, a.name),
        jsonb_populate_record(g, jsonb_build_object('queue', queue_id, 'name', a.name, 'floor', a.score)) arrived
    WHERE g.floor IS NULL;
END $$;

-- In the order of `PersistentQueue::groups`.
CREATE FUNCTION group_statuses(c caller, queue_id bigint, most bigint) RETURNS jsonb[] LANGUAGE plpgsql AS $$
DECLARE
    q queues := require_queue(queue_id);
BEGIN
    RETURN ARRAY(SELECT status_of_group(c, q, g) FROM (
        SELECT g FROM (
            SELECT g, running_in(g) AS running, coalesce(throttle_end(q, g) > c.tick, false) AS is_throttled,
                coalesce(g.paused_until > c.now, false) AS is_paused, CASE WHEN are_ordered(limits_of(q, g)) THEN failed.id END AS held_up_by,
                is_spent(q, g) AND (first_in_group(q.id, g.name)).id IS NOT NULL AS is_held_back
            FROM groups_with_arrivals(q.id) g LEFT JOIN (SELECT group_name, min(id) AS id FROM failed_in_place(q.id) GROUP BY 1) failed ON group_name = g.name) known
        WHERE held_up_by IS NOT NULL OR is_paused OR (g).limits IS NOT NULL OR is_held_back OR running > 0 OR is_throttled
            OR (g).floor IS NOT NULL OR (g).used > 0
        ORDER BY held_up_by, is_paused DESC, is_held_back DESC, running = 0, is_throttled DESC, (g).limits IS NULL, (g).floor, (g).turn
        LIMIT most) first_ones);
END $$;

CREATE FUNCTION groups_by_name(c caller, queue_id bigint, first_name bytea, most bigint) RETURNS jsonb[] LANGUAGE plpgsql AS $$
DECLARE
    q queues := require_queue(queue_id);
BEGIN
    RETURN ARRAY(SELECT status_of_group(c, q, g) FROM (
        SELECT g FROM groups_with_arrivals(q.id) g
        WHERE name >= first_name AND (floor IS NOT NULL OR limits IS NOT NULL OR used > 0 OR paused_until > c.now
            OR throttle_end(q, g) > c.tick OR running_in(g) > 0)
        ORDER BY name LIMIT most) first_ones);
END $$;
