<?xml version="1.0" encoding="UTF-8"?>
<!-- A Kafka server, and a logger so that it can say why it did not start. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>orderclock</groupId>
  <artifactId>kafka</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.2.1</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
