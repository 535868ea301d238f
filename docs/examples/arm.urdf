<?xml version="1.0"?>
<!-- An arm with four joints and a gripper. At zero it is stretched out along X, and a positive angle raises a link. -->
<robot name="arm">
  <link name="base">
    <inertial>
      <origin xyz="0 0 0.05"/>
      <mass value="8"/>
      <inertia ixx="0.0267" iyy="0.0267" izz="0.04" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.05"/>
      <geometry><cylinder radius="0.1" length="0.1"/></geometry>
    </collision>
  </link>

  <joint name="waist" type="revolute">
    <parent link="base"/>
    <child link="turret"/>
    <origin xyz="0 0 0.1"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="40" velocity="3"/>
    <dynamics damping="0.5"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.07"/>
      <mass value="2"/>
      <inertia ixx="0.0045" iyy="0.0045" izz="0.0025" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.07"/>
      <geometry><cylinder radius="0.05" length="0.14"/></geometry>
    </collision>
  </link>

  <joint name="shoulder" type="revolute">
    <parent link="turret"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.1"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-0.3" upper="2.5" effort="40" velocity="3"/>
    <dynamics damping="0.5"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0.175 0 0"/>
      <mass value="1.5"/>
      <inertia ixx="0.000625" iyy="0.0156" izz="0.0156" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0.175 0 0"/>
      <geometry><box size="0.35 0.05 0.05"/></geometry>
    </collision>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0.35 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-2.5" upper="2.5" effort="25" velocity="3"/>
    <dynamics damping="0.3"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0.15 0 0"/>
      <mass value="1"/>
      <inertia ixx="0.000267" iyy="0.00763" izz="0.00763" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0.15 0 0"/>
      <geometry><box size="0.3 0.04 0.04"/></geometry>
    </collision>
  </link>

  <joint name="wrist" type="revolute">
    <parent link="forearm"/>
    <child link="palm"/>
    <origin xyz="0.3 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-2" upper="2" effort="10" velocity="3"/>
    <dynamics damping="0.1"/>
  </joint>
  <link name="palm">
    <inertial>
      <origin xyz="0.03 0 0"/>
      <mass value="0.4"/>
      <inertia ixx="0.000387" iyy="0.000173" izz="0.000453" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0.03 0 0"/>
      <geometry><box size="0.06 0.1 0.04"/></geometry>
    </collision>
  </link>

  <joint name="grip" type="prismatic">
    <parent link="palm"/>
    <child link="left_finger"/>
    <origin xyz="0.1 0.006 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.04" effort="20" velocity="0.2"/>
  </joint>
  <link name="left_finger">
    <inertial>
      <mass value="0.05"/>
      <inertia ixx="4.2e-6" iyy="3.04e-5" izz="2.71e-5" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <geometry><box size="0.08 0.01 0.03"/></geometry>
    </collision>
  </link>

  <joint name="grip_right" type="prismatic">
    <parent link="palm"/>
    <child link="right_finger"/>
    <origin xyz="0.1 -0.006 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.04" upper="0" effort="20" velocity="0.2"/>
    <mimic joint="grip" multiplier="-1"/>
  </joint>
  <link name="right_finger">
    <inertial>
      <mass value="0.05"/>
      <inertia ixx="4.2e-6" iyy="3.04e-5" izz="2.71e-5" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <geometry><box size="0.08 0.01 0.03"/></geometry>
    </collision>
  </link>
</robot>
