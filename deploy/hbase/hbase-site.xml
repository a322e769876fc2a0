<configuration>
  <property><name>hbase.rootdir</name><value>file://${user.dir}/data</value></property>
  <property><name>hbase.tmp.dir</name><value>${user.dir}/tmp</value></property>
  <property><name>hbase.zookeeper.property.dataDir</name><value>${user.dir}/zookeeper</value></property>

  <!-- Other containers connect by the host name. The built-in ZooKeeper binds to loopback unless told. -->
  <property><name>hbase.zookeeper.property.clientPort</name><value>2181</value></property>
  <property><name>hbase.zookeeper.property.clientPortAddress</name><value>0.0.0.0</value></property>
  <property><name>hbase.master.hostname</name><value>${advertised.host}</value></property>
  <property><name>hbase.unsafe.regionserver.hostname</name><value>${advertised.host}</value></property>
  <property><name>hbase.localcluster.assign.random.ports</name><value>false</value></property>
  <property><name>hbase.master.info.port</name><value>-1</value></property>
  <property><name>hbase.regionserver.info.port</name><value>-1</value></property>

  <!-- With these, the WAL on a local disk keeps acknowledged puts through SIGKILL. -->
  <property><name>fs.file.impl</name><value>org.apache.hadoop.fs.RawLocalFileSystem</value></property>
  <property><name>hbase.wal.provider</name><value>filesystem</value></property>
  <property><name>hbase.unsafe.stream.capability.enforce</name><value>false</value></property>

  <!-- A paused container must not find, on waking, that it has expired its own sessions. -->
  <property><name>zookeeper.session.timeout.localHBaseCluster</name><value>3600000</value></property>
  <property><name>hbase.zookeeper.property.maxSessionTimeout</name><value>3600000</value></property>
</configuration>
