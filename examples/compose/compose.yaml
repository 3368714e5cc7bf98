services:
  db:
    image: postgres
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${DB_PASSWORD:-secret}
    ports:
      - "54320:5432"
    volumes:
      - ./schema.sql:/docker-entrypoint-initdb.d/schema.sql

  cache:
    image: redis
    command: redis-server --maxmemory 64mb

  web:
    build: .
    command: npm run dev
    environment:
      DATABASE_URL: postgres://shop:${DB_PASSWORD:-secret}@db/shop
      REDIS_URL: redis://cache:6379
    depends_on: [db, cache]
