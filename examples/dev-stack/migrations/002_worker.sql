ALTER TABLE jobs ADD COLUMN worker integer;
