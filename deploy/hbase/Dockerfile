# Apache publishes no HBase image. This one is a single process on a local disk, for trials and tests.
FROM maven:3.9-eclipse-temurin-17 AS jars
WORKDIR /build
COPY pom.xml .
RUN mvn --batch-mode --quiet dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=lib

FROM eclipse-temurin:17-jre-noble
RUN useradd --system hbase && install --directory --owner=hbase /var/lib/hbase
COPY --from=jars /build/lib /opt/hbase/lib
COPY hbase-site.xml log4j.properties start /opt/hbase/
USER hbase
WORKDIR /var/lib/hbase
VOLUME /var/lib/hbase
EXPOSE 2181 16000 16020
HEALTHCHECK --interval=5s --start-period=3m CMD ["grep", "-q", "Master has completed initialization", "master.log"]
CMD ["bash", "/opt/hbase/start"]
