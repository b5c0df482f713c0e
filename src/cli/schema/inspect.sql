-- Sets schema_state and, if that is writable, loads the configurations other than this one.
--     absent     it does not exist
--     writable   setup created it, and it belongs to this admin, or both are superusers
--     read_only  setup created it as a superuser, and this admin is not one
--     foreign    anything else. Its owner could replace the functions that others call.
    SELECT CASE
        WHEN count(*) = 0 THEN 'absent'
        WHEN NOT bool_or(object.name = 'get_configurations') THEN 'foreign'
        WHEN bool_and(owner.oid = admin.oid OR owner.rolsuper AND admin.rolsuper) THEN 'writable'
        WHEN bool_and(owner.rolsuper) THEN 'read_only'
        ELSE 'foreign' END
    INTO schema_state
    FROM pg_namespace n CROSS JOIN LATERAL (
        SELECT n.nspname, n.nspowner
        UNION ALL SELECT proname, proowner FROM pg_proc WHERE pronamespace = n.oid
        UNION ALL SELECT relname, relowner FROM pg_class WHERE relnamespace = n.oid) object(name, owner)
    JOIN pg_roles owner ON owner.oid = object.owner
    JOIN pg_roles admin ON admin.rolname = current_user
    WHERE n.nspname = 'seawall';

    IF schema_state = 'writable' THEN
        stored_configurations := seawall.get_configurations();
        configurations := stored_configurations - configuration_key;
    END IF;
