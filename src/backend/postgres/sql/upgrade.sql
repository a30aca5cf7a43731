-- What version 2 changes in the tables of version 1. The functions are replaced afterwards.

-- Waits for the calls that write, and holds off new ones.
SELECT lock_for('store');

ALTER TABLE jobs ADD COLUMN is_in_hand boolean;

-- Its answer has another type now.
DROP FUNCTION change_listed;
-- It has another parameter now.
DROP FUNCTION is_finished;

-- Version 1 stored its defaults as if they were chosen. Clients read a queue's definition by the same rule.
UPDATE queues SET settings = settings || '{"lease": null}' WHERE settings->'lease' = '{"secs": 300, "nanos": 0}';
UPDATE queues SET settings = jsonb_set(settings, '{keep_cancelled,max_count}', 'null')
WHERE settings->'keep_cancelled' = '{"max_count": 1000, "max_age": null}';
