-- The function of both event triggers. It updates each configured publication, and emits a logical
-- message with the OIDs of the changed relations and their ancestors, or an empty one for other objects.
--
-- The functions that it calls inherit its privileges and settings. A session keeps its plans while
-- the catalog grows, so the planner settings, and subqueries in place of joins, force index lookups.
CREATE OR REPLACE FUNCTION seawall.handle_ddl_event() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_nestloop = on SET enable_indexscan = on AS $body$
DECLARE
    changed oid[];
    messages text[] := '{}';
    message text;
    config record;
    relation oid;
BEGIN
    -- Set during setup, teardown and this function's own DDL.
    IF current_setting('seawall.skip_event_trigger', true) = 'on' THEN
        RETURN;
    END IF;
    BEGIN
        changed := CASE tg_event WHEN 'sql_drop' THEN seawall.find_dropped_relations()
                                 ELSE seawall.find_changed_relations() END;
        IF changed = '{}' THEN
            RETURN;
        END IF;
        PERFORM set_config('seawall.skip_event_trigger', 'on', true);
        FOR config IN
            SELECT pubname, (value->>'login')::name AS login, value->'tables' AS tables
            FROM jsonb_each(seawall.get_configurations())
            JOIN pg_publication ON pubname = (value->>'publication')::name
        LOOP
            -- A relation whose parent has changed is handled with that parent.
            FOR relation IN
                SELECT oid FROM pg_class WHERE oid = ANY (changed) AND relkind IN ('r', 'p')
                EXCEPT SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY (changed)
            LOOP
                PERFORM seawall.remove_unsafe_tables(config.pubname, config.tables, relation);
                PERFORM seawall.add_covered_tables(config.pubname, config.login, config.tables, relation);
            END LOOP;
        END LOOP;
        PERFORM set_config('seawall.skip_event_trigger', '', true);

        messages := ARRAY(
            SELECT coalesce(string_agg(DISTINCT ancestor::text, ' '), '')
            FROM unnest(changed) element, seawall.list_ancestors(element) ancestor
            WHERE (SELECT bool_and(has_function_privilege(oid, 'EXECUTE')) FROM pg_proc
                   WHERE proname = 'pg_logical_emit_message' AND pronamespace = 'pg_catalog'::regnamespace)
            GROUP BY ancestor IS NULL);
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'seawall: the event trigger failed: %', SQLERRM USING HINT = 'Run seawall setup.';
    END;
    -- Inside the block above, this would consume a subtransaction ID for each DDL statement.
    -- A query would need the EXECUTE privilege even if it had no rows.
    FOREACH message IN ARRAY messages LOOP
        PERFORM pg_logical_emit_message(true, 'seawall_ddl', message);
    END LOOP;
END
$body$
