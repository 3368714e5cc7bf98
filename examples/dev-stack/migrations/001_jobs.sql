CREATE TABLE jobs (id serial PRIMARY KEY, text text NOT NULL, words integer);
