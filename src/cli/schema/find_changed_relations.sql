-- In a ddl_command_end event: the relations that were created or altered, with each index replaced by
-- its table. A NULL element stands for the other objects that the statement named.
CREATE OR REPLACE FUNCTION seawall.find_changed_relations() RETURNS oid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    RETURN ARRAY(
        WITH commands AS (
            SELECT command_tag, classid, objid FROM pg_event_trigger_ddl_commands()
            WHERE schema_name IS DISTINCT FROM 'pg_temp')
        SELECT CASE WHEN classid = 'pg_class'::regclass
                    THEN coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = objid), objid) END
        FROM commands
        UNION
        SELECT unnest(ARRAY(SELECT oid FROM pg_class WHERE relnamespace = objid AND relkind IN ('r', 'p')))
        FROM commands WHERE command_tag = 'ALTER SCHEMA');
END
$body$
