-- Making, reading and changing batches.

CREATE FUNCTION require_batch(batch_id bigint) RETURNS batches LANGUAGE plpgsql AS $$
DECLARE
    b batches;
BEGIN
    SELECT * INTO b FROM batches WHERE id = batch_id;
    IF NOT FOUND THEN
        PERFORM refuse('no_such_batch', jsonb_build_object('id', batch_id));
    END IF;
    RETURN b;
END $$;

CREATE FUNCTION find_batch(c caller, batch_name bytea) RETURNS bigint LANGUAGE sql
RETURN (SELECT id FROM batches WHERE name = batch_name);

CREATE FUNCTION open_batch(c caller, batch_name bytea, kept_for jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_for('flows');
    INSERT INTO batches (id, name, keep_for) SELECT nextval('ids'), batch_name, kept_for WHERE find_batch(c, batch_name) IS NULL;
    RETURN find_batch(c, batch_name);
END $$;

CREATE FUNCTION status_of(b batches) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN jsonb_build_array(b.name, jsonb_build_object(
        'name', '', 'sealed', b.sealed, 'cancelled', b.cancelled,
        'counts', with_all_states((SELECT jsonb_object_agg(state, n) FROM (
            SELECT state, sum(n) AS n FROM (
                SELECT state, jobs + gone FROM batch_counts WHERE batch = b.id
                -- A guest counts as waiting, and then as failed or not at all.
                UNION ALL SELECT CASE WHEN e.state = 'pending' THEN 'waiting' ELSE 'failed'::state END, 1 FROM edges e
                WHERE dependent = b.id AND (e.state >= 'broken' OR e.state = 'pending' AND NOT b.cancelled)) counted (state, n)
            GROUP BY state) sums))));
END $$;

CREATE FUNCTION batch_status(c caller, batch_id bigint) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT status_of(b) FROM batches b WHERE id = batch_id), status_of(require_batch(batch_id)));
END $$;

CREATE FUNCTION batch_statuses(c caller) RETURNS jsonb[] LANGUAGE sql
RETURN ARRAY(SELECT status_of(b) FROM batches b ORDER BY name);

-- `how` is 'seal', 'keep_for', 'cancel', 'retry' or 'delete'. Returns how many members there are to cancel or retry.
CREATE FUNCTION change_batch(c caller, batch_id bigint, how text, duration jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    b batches;
    unfinished bigint;
    failed bigint;
BEGIN
    PERFORM lock_for('flows');
    b := require_batch(batch_id);
    SELECT coalesce(sum(jobs) FILTER (WHERE outcome_of(state) = 'pending'), 0),
        coalesce(sum(jobs) FILTER (WHERE outcome_of(state) = 'failed'), 0)
    INTO unfinished, failed FROM batch_counts WHERE batch = b.id;
    IF how = 'delete' THEN
        unfinished := unfinished + (NOT b.cancelled AND has_edge_in(b.id, 'pending'))::integer;
        PERFORM refuse('batch_in_use', jsonb_build_object('batch', b.name, 'is_unfinished', unfinished > 0))
        WHERE unfinished > 0 OR is_pinned(b.id);
        PERFORM remove_batch(b);
        RETURN 0;
    END IF;
    UPDATE batches SET
        sealed = sealed OR how = 'seal',
        cancelled = CASE how WHEN 'cancel' THEN cancelled OR batch_outcome(b) = 'pending' WHEN 'retry' THEN false ELSE cancelled END,
        keep_for = CASE how WHEN 'keep_for' THEN duration ELSE keep_for END
    WHERE id = b.id;
    PERFORM post_outcome_change(b.id, true, how = 'retry');
    RETURN CASE how WHEN 'cancel' THEN unfinished WHEN 'retry' THEN failed ELSE 0 END;
END $$;

CREATE FUNCTION members(c caller, batch_id bigint, of_state text, after_id bigint) RETURNS SETOF shown_job LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_batch(batch_id);
    RETURN QUERY SELECT * FROM shown_page(ARRAY(
        SELECT j FROM jobs j WHERE batch = batch_id AND id > after_id AND (state::text = of_state) IS NOT FALSE
        ORDER BY id LIMIT 128));
END $$;
