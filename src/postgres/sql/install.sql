-- Makes sledq's schema, or brings it up to date. It is one statement, so it is done whole or not at all.
-- Run it as the schema's owner. If it cannot get a lock within a second it fails, and can be run again.
DO $install$
DECLARE
    schema_name CONSTANT text := {schema};
    settings_before CONSTANT text[] := ARRAY[current_setting('search_path'), current_setting('role'), current_setting('lock_timeout')];
    its_owner oid;
    has_tables boolean;
    stored record;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('sledq ' || schema_name, 0));
    -- A role may own a schema and have no right to make one.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = schema_name) THEN
        EXECUTE format('CREATE SCHEMA %I', schema_name);
    END IF;
    SELECT coalesce(c.relowner, n.nspowner), c.oid IS NOT NULL INTO its_owner, has_tables
    FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'store' WHERE n.nspname = schema_name;
    -- What a member of the owning role made as itself would be closed to the other members.
    IF pg_has_role(session_user, its_owner, 'MEMBER') THEN
        PERFORM set_config('role', pg_get_userbyid(its_owner), true);
    END IF;
    PERFORM set_config('search_path', format('%I, pg_temp', schema_name), true), set_config('lock_timeout', '1s', true);

    IF NOT has_tables THEN
        EXECUTE $tables${tables}$tables$;
        INSERT INTO store VALUES ({format});
    ELSIF (SELECT format FROM store) = 1 THEN
        EXECUTE $upgrade${upgrade}$upgrade$;
        UPDATE store SET format = {format};
    END IF;

    EXECUTE 'SELECT format, functions FROM store' INTO stored;
    IF stored.format = {format} AND stored.functions < {version} THEN
        -- Every call reads this table first, so none runs with some old functions and some new.
        LOCK TABLE store;
        EXECUTE $functions${functions}$functions$;
        UPDATE store SET functions = {version}, oldest_client = {oldest_client};
    END IF;
    PERFORM set_config('search_path', settings_before[1], true), set_config('role', settings_before[2], true),
        set_config('lock_timeout', settings_before[3], true);
END $install$;
