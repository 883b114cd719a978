ARG NODE_VERSION=22
FROM node:${NODE_VERSION}-alpine AS runtime

FROM runtime AS deps
RUN apk add --no-cache libc6-compat
WORKDIR /app
COPY package.json yarn.lock* package-lock.json* pnpm-lock.yaml* ./
RUN \
  if [ -f yarn.lock ]; then yarn --frozen-lockfile; \
  # The lock file decides.
  elif [ -f package-lock.json ]; then npm ci; \
  else echo "Lockfile not found." && exit 1; \
  fi

FROM runtime AS builder
WORKDIR /app
COPY --from=deps /app/node_modules ./node_modules
COPY . .
ARG VERSION=dev
ENV NEXT_TELEMETRY_DISABLED 1
RUN npm run build && npm prune --omit=dev

FROM runtime AS runner
WORKDIR /app
ENV NODE_ENV=production \
    PORT=3000
RUN mkdir .cache && chown node:node .cache
COPY --from=builder /app/public ./public
COPY --from=builder --chown=node:node /app/node_modules ./node_modules
COPY --from=builder --chown=node:node /app/dist /app/package.json /app/.env* ./
USER node
EXPOSE ${PORT}
HEALTHCHECK --interval=30s --timeout=3s --start-period=1m30s --retries=5 CMD wget -qO- localhost:$PORT/health || exit 1
CMD ["node", "server.js"]
