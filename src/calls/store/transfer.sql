-- Exports and imports. Each is one transaction of many calls.

CREATE FUNCTION export_batches(c caller) RETURNS jsonb[] LANGUAGE sql
RETURN ARRAY(
    SELECT to_jsonb(b) || (
        SELECT jsonb_build_object('members', coalesce(sum(jobs), 0), 'gone', with_all_states(jsonb_object_agg(state, gone)))
        FROM (SELECT state, sum(jobs) AS jobs, sum(gone) AS gone FROM batch_counts WHERE batch = b.id GROUP BY state) sums)
    FROM batches b ORDER BY id);

CREATE FUNCTION export_totals(c caller, queue_id bigint) RETURNS jsonb LANGUAGE sql RETURN totals_of(queue_id);

CREATE FUNCTION export_rules(c caller, queue_id bigint) RETURNS jsonb[] LANGUAGE sql
RETURN ARRAY(SELECT rule_of(g) FROM groups g WHERE queue = queue_id AND (limits IS NOT NULL OR paused_until > c.now OR used > 0) ORDER BY name);

-- The next three give a page, and the client goes on after its last entry.
CREATE FUNCTION export_keys(c caller, queue_id bigint, after_digest bytea) RETURNS keys[] LANGUAGE sql
RETURN ARRAY(SELECT k FROM keys k WHERE queue = queue_id AND digest > after_digest ORDER BY digest LIMIT 1024);

CREATE FUNCTION export_edges(c caller, after_dependent bigint, after_prerequisite bigint) RETURNS jsonb[] LANGUAGE sql
RETURN ARRAY(
    SELECT to_jsonb(e) || jsonb_build_object('gone_as', coalesce(
        e.gone_as, (SELECT n.gone_as FROM news n WHERE n.node = e.prerequisite AND n.gone_as IS NOT NULL LIMIT 1)))
    FROM edges e WHERE (dependent, prerequisite) > (after_dependent, after_prerequisite) AND prerequisite > 0
        AND (EXISTS (SELECT FROM jobs WHERE id = dependent) OR EXISTS (SELECT FROM batches WHERE id = dependent))
    ORDER BY dependent, prerequisite LIMIT 1024);

CREATE FUNCTION export_steps(c caller, after_job bigint, after_name bytea) RETURNS steps[] LANGUAGE sql
RETURN ARRAY(SELECT s FROM steps s WHERE (job, name) > (after_job, after_name) ORDER BY job, name LIMIT 1);

-- It makes the caller alone, and has other writes refused. Ids are kept, so the store must have none that could collide.
CREATE FUNCTION begin_import(c caller) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(lock_key('importer')) THEN
        PERFORM refuse('importing');
    END IF;
    PERFORM lock_for('import'), begin_write(true);
    PERFORM refuse('not_empty')
    WHERE EXISTS (SELECT FROM jobs) OR EXISTS (SELECT FROM keys) OR EXISTS (SELECT FROM schedules) OR EXISTS (SELECT FROM batches);
END $$;

CREATE FUNCTION import_queue(c caller, queue_name bytea, new_settings jsonb, new_body bytea, its_totals jsonb)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    queue_id bigint;
BEGIN
    -- An empty queue of that name may have another codec, which its handles remember.
    PERFORM delete_queue(c, queue_name);
    queue_id := make_queue(c, queue_name, new_settings, new_body);
    INSERT INTO totals SELECT queue_id, key::event, value::numeric FROM jsonb_each_text(its_totals);
    RETURN queue_id;
END $$;

CREATE FUNCTION import_batch(c caller, its_row jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    b batches := jsonb_populate_record(NULL::batches, its_row);
BEGIN
    INSERT INTO batches SELECT (b).*;
    INSERT INTO member_counts SELECT b.id, key::state, 0, value::bigint FROM jsonb_each_text(its_row->'gone');
END $$;

CREATE FUNCTION import_slice(c caller, job_rows jsonb, payloads bytea[], results bytea[], key_rows jsonb, edge_rows jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
    k keys;
    n integer := 0;
BEGIN
    FOR j IN SELECT * FROM jsonb_populate_recordset(NULL::jobs, job_rows) LOOP
        n := n + 1;
        j.bytes := length(payloads[n]) + coalesce(length(results[n]), 0);
        j.shelf := CASE WHEN outcome_of(j.state) = 'pending' THEN 'none' WHEN j.linked OR j.batch IS NOT NULL THEN 'held'
            ELSE shelf_for(j) END;
        INSERT INTO bodies VALUES (j.id, payloads[n], results[n]);
        PERFORM enable_groups(j.queue) WHERE j.group_name <> '';
        PERFORM place(c, NULL, j);
    END LOOP;
    FOR k IN SELECT * FROM jsonb_populate_recordset(NULL::keys, key_rows) LOOP
        PERFORM take_key(c, k.queue, k.key, k.job, k.expiry, k.is_forever);
        UPDATE jobs SET key = k.key WHERE k.expiry IS NULL AND NOT k.is_forever AND id = k.job;
    END LOOP;
    INSERT INTO edges
    SELECT dependent, prerequisite, EXISTS (SELECT FROM batches WHERE id = prerequisite), needs_success, 'pending', gone_as
    FROM jsonb_populate_recordset(NULL::edges, edge_rows);
END $$;

CREATE FUNCTION import_step(c caller, job_id bigint, step bytea, its_encoding bytea, its_result bytea)
RETURNS void LANGUAGE sql BEGIN ATOMIC
    INSERT INTO steps VALUES (job_id, step, its_encoding, its_result);
END;

-- Gives the edges their states, and has every job and batch of a flow looked at.
CREATE FUNCTION finish_import(c caller, first_free_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setval('ids', greatest(first_free_id, next_id(c)), false);
    UPDATE edges SET state = edge_state_for(coalesce(
        gone_as, (SELECT outcome_of(j.state) FROM jobs j WHERE j.id = prerequisite),
        (SELECT batch_outcome(b) FROM batches b WHERE b.id = prerequisite)), needs_success, gone_as IS NOT NULL);
    -- A prerequisite that a repair has lost counts as failed. It is number 0.
    INSERT INTO edges SELECT id, 0, false, true, 'dead', 'failed' FROM jobs
    WHERE state <> 'completed' AND prerequisites > (SELECT count(*) FROM edges WHERE dependent = id);
    INSERT INTO news (node, has_changed, is_revival)
    SELECT id, true, true FROM batches UNION ALL SELECT id, false, false FROM jobs WHERE linked;
END $$;
