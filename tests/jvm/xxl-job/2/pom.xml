<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- The client that a 2.x admin calls executors with. It is GPL: for tests only. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>orderclock.tests</groupId>
  <artifactId>xxl-job-2</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>com.xuxueli</groupId>
      <artifactId>xxl-job-core</artifactId>
      <version>2.5.0</version>
      <exclusions>
        <exclusion><groupId>io.netty</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.apache.groovy</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
