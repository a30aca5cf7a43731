-- Looking at unique keys, and freeing them.

CREATE FUNCTION holder_of_key(c caller, queue_id bigint, the_key bytea) RETURNS bigint LANGUAGE sql
RETURN key_holder(c, (require_queue(queue_id)).id, the_key);

CREATE FUNCTION forget_key(c caller, queue_id bigint, the_key bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_queue(queue_id);
    DELETE FROM keys WHERE (queue, digest) = (queue_id, sha256(the_key)) AND (expiry > c.now) IS NOT FALSE;
    RETURN FOUND;
END $$;
