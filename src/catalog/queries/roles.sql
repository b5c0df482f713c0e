-- The configured roles that exist.
configured_roles AS MATERIALIZED (
    SELECT r.oid, r.rolname FROM pg_roles r, parameters
    WHERE r.rolname IN (SELECT json_array_elements_text(role_names))
    ORDER BY r.rolname)
