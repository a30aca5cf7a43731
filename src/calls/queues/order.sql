-- Ordered queues and groups. A job that has started there keeps its place while it is scheduled or failed.

CREATE FUNCTION are_ordered(limits jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN limits @> '{"ordered": true}';

-- Whether the jobs of this group keep their places, by the queue's limits or the group's.
CREATE FUNCTION is_ordered(queue_id bigint, the_group bytea) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM queues q WHERE id = queue_id AND (are_ordered(settings->'limits') OR has_groups AND are_ordered(
            limits_of(q, (SELECT g FROM groups g WHERE (queue, name) = (queue_id, the_group))))));
END $$;

CREATE FUNCTION is_held_up(j jobs) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM jobs WHERE queue = j.queue AND keeps_place AND (score, id + 0) < (j.score, j.id));
END $$;

CREATE FUNCTION is_held_up_in_group(j jobs) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM jobs WHERE (queue, group_name) = (j.queue, j.group_name) AND keeps_place AND (score, id) < (j.score, j.id));
END $$;

CREATE FUNCTION failed_in_place(queue_id bigint) RETURNS TABLE (id bigint, group_name bytea) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT j.id, j.group_name FROM jobs j WHERE queue = queue_id AND keeps_place AND shelf <> 'none';
END $$;
