create table products (name text);
insert into products values ('kettle');
