-- An audit is a query for bad rows. If it finds any, the batch never becomes visible.
AUDIT (name positive);

SELECT * FROM @this_model WHERE @column <= 0
