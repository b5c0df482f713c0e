-- Applies the role and settings of the session context in $1, a bytea, to a load connection.
-- $2 is true on a connection's first use: a setting left at its default would follow server reloads.
-- $3 is true if the statement reads views. Otherwise they are disabled, since a view that has just
-- replaced a table could run any code.
SELECT set_config(key, new_value, false)
FROM json_each_text(convert_from($1, getdatabaseencoding())::json->'settings'),
     LATERAL (SELECT CASE WHEN key = 'restrict_nonsystem_relation_kind' AND NOT $3
                          THEN 'view, foreign-table' ELSE value END) setting(new_value)
WHERE value IS NOT NULL AND ($2 OR current_setting(key, true) <> new_value)
