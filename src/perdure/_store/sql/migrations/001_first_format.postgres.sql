-- Claims walk over the dead entries of runs that were ready, so vacuum by their number, whatever the table's size.
alter table perdure.runs set (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
