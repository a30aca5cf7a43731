-- The stored results of a job's steps.

CREATE FUNCTION save_step(
    c caller, queue_id bigint, job_id bigint, the_lease bigint, step bytea, its_encoding bytea, its_result bytea
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_claim(c, queue_id, job_id, the_lease);
    INSERT INTO steps VALUES (job_id, step, its_encoding, its_result) ON CONFLICT DO NOTHING;
    UPDATE jobs SET linked = true WHERE id = job_id AND NOT linked;
END $$;

CREATE FUNCTION load_step(c caller, job_id bigint, step bytea) RETURNS steps LANGUAGE sql
RETURN (SELECT s FROM steps s WHERE (job, name) = (job_id, step));

CREATE FUNCTION step_names(c caller, job_id bigint) RETURNS bytea[] LANGUAGE sql
RETURN ARRAY(SELECT name FROM steps WHERE job = job_id ORDER BY name);
